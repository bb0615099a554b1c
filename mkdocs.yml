site_name: chainrules
exclude_docs: "*.py"
nav:
  - Using rules: index.md
  - torch: torch.md
  - JAX: jax.md
  - Writing a rule: writing-rules.md
  - Writing an adapter: writing-adapters.md
  - Conventions at hard points: conventions.md
  - Transforms: transforms.md
  - Coming from ChainRules.jl: chainrules-jl.md
  - Function reference: reference.md
  - Speed: speed.md
  - Accuracy: accuracy.md
  - Adding a built-in rule: contributing.md
