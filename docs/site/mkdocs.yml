# Zensical's settings. `make docs` copies this file to build/, so paths start from there.
site_name: jssvm
site_description: Structural SVMs and max-margin Markov networks in JAX
docs_dir: pages
site_dir: site
use_directory_urls: false  # so that the site also opens from disk

validation:
  invalid_links: true
  invalid_link_anchors: true

theme:
  font: false
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - admonition
  - pymdownx.superfences
  - toc:
      permalink: true
      # The anchors that a code host makes, so that one link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [..]
          options:
            # Private names, and members of public classes that only the library calls.
            filters: ["!^_", "!^(at|costs|coupled|numbered|predictor|real|tables)$"]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}

nav:
  - index.md
  - Guides:
      - guide/labels.md
      - guide/tagging.md
      - guide/graphs.md
      - guide/own-structures.md
      - guide/jax.md
  - Going further:
      - guide/choosing.md
      - guide/losses.md
      - guide/partial-labels.md
      - guide/labelling.md
      - guide/neural.md
      - extending.md
      - from-pystruct.md
  - How it works:
      - method.md
      - theory.md
      - architecture.md
  - Reference:
      - estimators.md
      - command-line.md
      - data.md
      - saved-models.md
      - solvers.md
      - inference.md
      - API:
          - api.md
          - api/jssvm.md
          - api/estimators.md
          - api/models.md
          - api/solvers.md
          - api/inference.md
          - api/features.md
          - api/datasets.md
          - api/theory.md
          - api/plots.md
      - Changelog: repository/CHANGELOG.md
  - Results:
      - results/first-try.md
      - results/multilabel.md
      - results/sequences.md
      - results/applications.md
      - speed.md
