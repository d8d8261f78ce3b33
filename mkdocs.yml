site_name: jaxdet
site_dir: build/site
use_directory_urls: false
strict: true
validation:
  anchors: warn
  omitted_files: warn
theme:
  name: material
  font: false
  features: [navigation.sections, toc.integrate]
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}
nav:
  - Start: index.md
  - Your data: [data.md, augmentation.md, fast.md, open-vocabulary.md]
  - Research: [experiments.md, runs.md, sweeps.md, comparing.md, extending.md, scaling.md]
  - Models: [families.md, models.md, convolutional.md, masks.md, losses.md]
  - After training: [using-a-model.md, analysis.md, exporting.md]
  - Measurements: [results.md, convergence.md, speed.md, gpu.md]
  - Look-up: [migrating.md, reference.md, limits.md, architecture.md]
