site_name: cocobridge
site_description: Score any detection framework's output by one set of rules, and see why other numbers differ.
site_dir: build/site
strict: true
hooks: [tests/docs/site_hooks.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # The site loads nothing from other hosts.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

extra_css: [docs/site.css]

plugins:
  - search:
      separator: '[\s\-,:!=\[\]()"`/]+|\.(?!\d)'

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

nav:
  - Start:
      - Overview: README.md
      - Installing: docs/install.md
      - Tutorial: docs/tutorial.md
  - Guides:
      - docs/guides/score.md
      - docs/guides/framework-number.md
      - docs/guides/training-loop.md
      - Regression tests in pytest and CI: docs/guides/regression-tests.md
      - docs/guides/failures.md
      - docs/guides/threshold.md
  - Reference:
      - Commands and Python:
          - docs/commands.md
          - docs/flags.md
          - docs/api.md
          - docs/codes.md
      - Input:
          - docs/formats.md
          - docs/mapping.md
          - docs/diagnosis.md
          - docs/convert.md
      - Metrics and rules:
          - docs/metrics.md
          - docs/rules.md
          - docs/diff.md
          - docs/benchmarks.md
          - docs/rotated.md
          - docs/tracking.md
          - docs/tasks.md
      - Error analysis:
          - docs/errors.md
          - docs/slices.md
          - docs/audit.md
          - docs/explore.md
          - docs/report.md
      - Thresholds and comparisons:
          - docs/tune.md
          - docs/calibrate.md
          - docs/compare.md
          - docs/drift.md
          - docs/gates.md
          - docs/runs.md
      - Training and inference:
          - docs/training.md
          - docs/pycocotools.md
          - docs/val.md
      - Speed and scale:
          - docs/speed.md
          - docs/scale.md
  - The project:
      - CHANGELOG.md
      - CONTRIBUTING.md
      - docs/development.md
      - Extending: docs/extending.md

not_in_nav: /fixtures/
