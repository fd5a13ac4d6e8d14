site_name: cmiml_numba
theme: readthedocs
nav:
  - index.md
  - front-door.md
  - real-collections.md
  - choosing.md
  - Guides: [walkthrough.md, cleaning.md, text.md, slides.md]
  - Your own data: [formats.md, tables.md, tag-files.md, keywords.md, photos.md]
  - command-line.md
  - saved-models.md
  - Methods: [tagger.md, finder.md, maps.md, cmiml.md, alignment.md, comparing.md]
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
