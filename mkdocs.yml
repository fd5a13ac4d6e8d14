site_name: cmiml_numba
theme: readthedocs
nav:
  - index.md
  - Guides: [photo-library.md, text.md, slides.md, papers.md, comparing.md]
  - Methods: [cmiml.md, alignment.md, tagger.md, photo-tagger.md, audit.md]
  - Reference:
      [choosing.md, command-line.md, reading.md, keywords.md, reviewing.md, datasets.md, results.md, performance.md, architecture.md, api.md]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            inherited_members: true
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
