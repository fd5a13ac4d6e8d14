site_name: cmiml_numba
theme: readthedocs
nav:
  - index.md
  - Guides: [photo-library.md, text.md, slides.md, papers.md, comparing.md]
  - Use: [front-door.md, real-collections.md, cleaning.md, choosing.md, command-line.md, saved-models.md]
  - Your files: [photos.md, keywords.md, tables.md, tag-files.md, formats.md]
  - Methods: [maps.md, tagger.md, finder.md, audit.md, cmiml.md, alignment.md, rivals.md, defaults.md]
  - results.md
  - performance.md
  - datasets.md
  - api.md
  - architecture.md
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
