site_name: chainrules
exclude_docs: "*.py"
nav:
  - Using rules: index.md
  - NumPy: numpy.md
  - torch: torch.md
  - Unmodified torch code: override.md
  - JAX: jax.md
  - Structured and sparse matrices: structures.md
  - Implicit layers: implicit.md
  - Writing a rule: writing-rules.md
  - Tools for rules: authoring.md
  - Your own types: types.md
  - Writing an adapter: writing-adapters.md
  - Right, or loud: promise.md
  - Conventions at hard points: conventions.md
  - Repeated values and low rank: repeated-values.md
  - Transforms: transforms.md
  - Coming from ChainRules.jl: chainrules-jl.md
  - Function reference: reference.md
  - Speed: speed.md
  - Accuracy: accuracy.md
  - Architecture: architecture.md
  - Adding a built-in rule: contributing.md
