"""The local page on which a person answers. ``_questions`` picks the rows, and ``_session`` keeps the answers safe."""

from pllkit._extras import needs_extra

with needs_extra("pllkit review"):
    from pllkit.review._questions import Questions as Questions
    from pllkit.review._server import Server as Server
    from pllkit.review._session import Session as Session
