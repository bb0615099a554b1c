"""Where our conventions and torch's differ, so that their gradients cannot be compared."""


def differs(name, sample):
    return False


def observed(name, result, args, kwargs):
    """The part of a result that does not depend on a free sign or phase."""
    return result
