"""Give sphinx-gallery a copy of each tutorial with its `literalinclude` directives filled in.

A notebook cannot include a file, and a reader who downloads one must still see the source.
"""

import re
import shutil
import textwrap
from pathlib import Path

from sphinx.directives.code import LiteralIncludeReader

INCLUDE = re.compile(r"^# \.\. literalinclude:: /(\S+)\n((?:# +:[\w-]+:.*\n)*)", re.MULTILINE)
OPTION = re.compile(r":([\w-]+): *(.*)")


def code_block(path, options, config):
    """The comment lines of a code block that shows what the directive would."""
    source, _ = LiteralIncludeReader(str(path), options, config).read()
    source = textwrap.indent(textwrap.dedent(source).strip("\n"), "   ")
    lines = [f".. code-block:: {options.get('language', 'python')}", "", *source.splitlines()]
    return "".join(f"# {line}".rstrip() + "\n" for line in lines)


def stage(app, config):
    docs = Path(app.srcdir)
    target = docs / config.sphinx_gallery_conf["examples_dirs"]
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir(parents=True)
    for path in [*docs.glob("../tutorials/*.py"), *docs.glob("../tutorials/*.rst")]:
        text = INCLUDE.sub(
            lambda found: code_block(docs / found[1], dict(OPTION.findall(found[2])), config),
            path.read_text(encoding="utf-8"),
        )
        (target / path.name).write_text(text, encoding="utf-8")


def setup(app):
    app.connect("config-inited", stage, priority=1)
    return {"parallel_read_safe": True}
