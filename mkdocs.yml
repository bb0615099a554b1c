site_name: chainrules
exclude_docs: |
  *.py
  __pycache__/
validation:
  anchors: warn
  omitted_files: warn
hooks:
  - docs/reference/pages.py
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/reference/extensions.py]
            docstring_style: null
            filters: ["!^_"]
            line_length: 100
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
nav:
  - Start:
      - Tutorial: tutorial.md
      - Using rules: index.md
      - Glossary: glossary.md
      - Coming from ChainRules.jl: chainrules-jl.md
      - Changelog: changelog.md
  - For users:
      - NumPy: numpy.md
      - torch: torch.md
      - Unmodified torch code: override.md
      - JAX: jax.md
      - GPUs and other devices: devices.md
      - Transforms: transforms.md
      - Structured and sparse matrices: structures.md
      - Structures in detail: structure-types.md
      - Implicit layers: implicit.md
      - Special functions: special.md
      - Distributions: stats.md
      - Saving and loading: saving.md
      - Right, or loud: promise.md
      - Speed: speed.md
      - Accuracy: accuracy.md
  - For rule authors:
      - Writing a rule: writing-rules.md
      - Tools for rules: authoring.md
      - Compiled formulas: fused.md
      - Your own types: types.md
      - For a library's maintainers: maintainers.md
  - Mathematics:
      - Conventions at hard points: conventions.md
      - Repeated values and low rank: repeated-values.md
      - Derivations: derivations.md
  - Reference:
      - Overview and notation: reference.md
      - rules: reference/rules.md
      - rules.base: reference/rules.base.md
      - rules.linalg: reference/rules.linalg.md
      - rules.special: reference/rules.special.md
      - rules.stats: reference/rules.stats.md
      - rules.fft: reference/rules.fft.md
      - rules.authoring: reference/rules.authoring.md
      - rules.adapting: reference/rules.adapting.md
      - rules.testing: reference/rules.testing.md
      - adapters.torch: reference/adapters.torch.md
      - adapters.jax: reference/adapters.jax.md
      - Library functions: reference/library-functions.md
      - Coverage of NumPy and SciPy: reference/coverage.md
  - For contributors:
      - Architecture: architecture.md
      - Adding a built-in rule: contributing.md
      - Writing an adapter: writing-adapters.md
