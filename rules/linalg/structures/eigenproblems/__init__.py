"""`eigsh`: its arguments, its methods and its derivatives."""
