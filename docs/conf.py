from docutils import nodes
from latex2mathml.converter import convert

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
html_math_renderer = "mathml"  # browsers draw it themselves, so formulas need no network


def write_mathml(translator, node):
    if isinstance(node, nodes.math):
        translator.body.append(convert(node.astext()))
    else:
        for formula in node.astext().strip().split("\n\n"):
            translator.body.append(f'<p style="overflow: auto hidden">{convert(formula, display="block")}</p>')
    raise nodes.SkipNode


def setup(app):
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
