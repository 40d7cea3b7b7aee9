import pllkit

project = "pllkit"
copyright = "2026, the pllkit developers"
release = pllkit.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "_*.md"]
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give types with their shapes
napoleon_use_ivar = True
html_theme = "furo"
html_title = "pllkit"
