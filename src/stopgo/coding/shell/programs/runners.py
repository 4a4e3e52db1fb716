"""The options of package managers that run a program. The table says where that program stands among them."""

from stopgo.coding.shell.invocation import Program
from stopgo.coding.shell.options import Syntax

_FOLDER = "--directory --dir --cwd"
_NODE = (
    f"{_FOLDER} -C --prefix -w --workspace --filter -F -p --package -c --call --registry --tag --loglevel "
    "--userconfig --cache --otp --access"
)
_UV = (
    f"{_FOLDER} --project --with -w --with-editable --with-requirements --from -p --python --extra --group "
    "--only-group --no-group --package --env-file --index --index-url --default-index --extra-index-url "
    "--config-file --cache-dir --color"
)
_VALUED = {
    "npx pnpx bunx npm yarn bun": _NODE,
    "pnpm": _NODE.replace(" -w ", " "),
    "uvx uv": _UV,
    "pipx": "--spec --python --index-url",
    "poetry pdm pipenv rye": f"{_FOLDER} -C -P --project -p",
    "hatch pixi": f"{_FOLDER} --project -p -e --env",
    "conda mamba micromamba": f"{_FOLDER} -n --name -p --prefix",
    "bundle rbenv pyenv asdf": "--gemfile",
    "dotenv": "-e -f --file",
}

PROGRAMS = {
    name: Program(Syntax(valued, abbreviates=False)) for names, valued in _VALUED.items() for name in names.split()
}
