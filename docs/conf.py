import re

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.util.logging import getLogger

import pllkit

project = "pllkit"
copyright = "2026, the pllkit developers"
release = pllkit.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give types with their shapes
napoleon_use_ivar = True
html_theme = "furo"
html_title = "pllkit"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_math_renderer = "mathml"  # browsers draw it themselves, so formulas need no network


def to_mathml(node, formula, display):
    formula = formula.replace(r"\arg\max", r"\operatorname{argmax}").replace(r"\setminus", r"\smallsetminus")
    formula = re.sub(r"\\log(?=\s*[\w\\])", r"\\log\\,", formula)  # MathML puts no space after a function's name
    markup = convert(formula, display=display)
    if "\\" in markup:
        getLogger(__name__).warning(f"this formula would show raw TeX: {formula}", location=node)
    return markup


def write_mathml(translator, node):
    if isinstance(node, nodes.math):
        translator.body.append(to_mathml(node, node.astext(), "inline"))
    else:
        for line in re.split(r"\n\n|\\\\", node.astext().strip().replace("&", "")):
            translator.body.append(f'<p style="overflow: auto hidden">{to_mathml(node, line, "block")}</p>')
    raise nodes.SkipNode


def setup(app):
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
