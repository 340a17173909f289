site_name: paddle-lite
site_dir: build/site
use_directory_urls: false  # so that the built files also open without a server
hooks: [docs/reference/generate.py]
exclude_docs: "*.py\n__pycache__/"
extra_css: [style.css]

theme:
  name: material
  font: false  # the default fonts come from another host
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: null  # docstrings are plain Markdown
            extensions: [docs/reference/generate.py:KeepColumns]
            filters: ["!^_", "!^(apply_gradient|assign|handle|parameter)$"]  # these serve the PyTorch module
            heading_level: 3
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - index.md
      - install.md
      - tutorial.md
      - notebook.md
      - concepts.md
  - Data:
      - data.md
      - columns.md
      - providers.md
  - Models:
      - models.md
      - recommending.md
      - configs.md
      - optimizers.md
      - keyed-tables.md
  - Running:
      - training.md
      - checkpoints.md
      - commands.md
      - explaining.md
      - shipping.md
      - daily-training.md
      - cluster.md
      - gpu.md
      - python.md
      - scikit-learn.md
      - pytorch.md
  - Existing jobs:
      - migrating.md
      - python2.md
      - singa.md
      - bosen.md
  - Reference:
      - reference/command-line.md
      - reference/config.md
      - reference/shipped-configs.md
      - reference/python.md
      - formats.md
      - performance.md
      - accuracy.md
  - Contributing:
      - contributing/index.md
      - contributing/optimizers.md
      - contributing/layers.md
      - contributing/kernels.md
      - contributing/replay.md
      - contributing/gpu.md
