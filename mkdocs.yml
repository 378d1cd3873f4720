# `make docs` builds the site with Zensical, from a copy of the tree, so that links to source files work there too.
site_name: shunter
docs_dir: build/manual
site_dir: build/site
use_directory_urls: false
theme:
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]
validation:
  links:
    not_found: warn
    anchors: warn
markdown_extensions:
  - tables
  - toc: {permalink: true}
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - {name: mermaid, class: mermaid, format: !!python/name:pymdownx.superfences.fence_code_format ""}
nav:
  - Start: [README.md, docs/concepts.md, docs/comparison.md]
  - Tutorials: [docs/tutorials/embed.md, docs/tutorials/cluster.md, docs/tutorials/compare.md]
  - Embedding:
      [docs/runner.md, docs/embedding.md, docs/dask.md, docs/metrics.md, docs/snapshots.md, docs/replay.md,
       docs/dispatch.md, docs/queue.md]
  - Decisions:
      [docs/admission.md, docs/preemption.md, docs/lifecycle.md, docs/backfill.md, docs/topology.md, docs/devices.md,
       docs/improvements.md]
  - Kueue clusters: [docs/plan.md, docs/explain.md, docs/audit.md, docs/gate.md, docs/forecast.md, docs/live.md]
  - Simulation: [docs/simulate.md, docs/traces.md, docs/calibration.md, docs/policies.md]
  - Reference: [docs/api.md, docs/commands.md, docs/model.md]
  - The project: [docs/compatibility.md, docs/performance.md, docs/architecture.md, CONTRIBUTING.md, CHANGELOG.md]
