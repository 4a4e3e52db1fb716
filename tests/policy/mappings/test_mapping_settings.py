"""What `[mappings]` adds to a policy, and which mistakes it reports."""

import subprocess
import sys

import pytest

from mapping_support import ANY_INPUT, Mapped
from stopgo import PolicyError
from stopgo.policy.compiled import Policy
from stopgo.policy.lint import warnings
from stopgo.policy.lock import write_lock
from stopgo.policy.mappings.loading import MAPPINGS
from stopgo.policy.source import read_source
from stopgo.policy.tools import tool_from
from support import forbid, schema, stopgo

CHANNELS = {
    "list_channels": {
        "ok": True,
        "channels": [{"id": "C1", "name": "general", "is_private": False, "is_ext_shared": False}],
        "response_metadata": {"next_cursor": ""},
    },
    "list_dms": {"ok": True, "channels": []},
}


def test_a_wrong_name_gets_its_line_and_the_fix(policy):
    with pytest.raises(PolicyError, match=r"stopgo.toml:3: .*`handbook/slak`.*`handbook/slack`"):
        read_source(policy(toml='\n[mappings]\nchat = "handbook/slak"'))


def test_a_server_may_switch_tools_off_but_must_list_one(tmp_path):
    assert Mapped(tmp_path, "handbook/slack", {}, tools={"post_message": ANY_INPUT}).policy.knows("s__post_message")
    with pytest.raises(PolicyError, match=r"stopgo.toml:2: No tool of the mapping `handbook/slack` is listed"):
        Mapped(tmp_path, "handbook/slack", {}, tools={"send_email": ANY_INPUT})


def test_the_default_server_has_no_prefix(policy):
    declared = read_source(policy(toml='[mappings]\ndefault = "handbook/slack"')).declared
    assert "post_message" in declared.services[0].tools


def test_the_policys_own_settings_win(tmp_path):
    toml = '[tools."s__post*"]\nsuccess = { text = "sent" }\n[lookups.s__list_dms]\ntimeout = 9\nside_effect = true'
    policy = Mapped(tmp_path, "handbook/slack", {}, toml=toml).policy
    assert policy.settings_for("s__post_message").success.text == "sent"
    assert policy.settings_for("s__send_dm").success.json == {"ok": True}
    assert policy.config.lookups["s__list_dms"].timeout == 9
    assert policy.writes("s__list_dms")
    assert not policy.writes("s__list_channels")
    assert not policy.writes("s__get_channel_history")


def test_python_can_use_a_mapped_service(tmp_path):
    actions = """
    from stopgo.messages import Message, mapped, on_message

    chat = mapped("s", "chat")

    @action
    class Order:
        approved: bool

    @on_message(chat)
    def order(message: Message, world: World) -> Order:
        return Order(bool(chat.search(world, message.body)))
    """
    hit = {"ts": "1.0", "user": "U1", "text": "PO-1 is fine", "channel": {"id": "C1", "name": "general"}}
    found = {"ok": True, "messages": {"matches": [hit]}, "response_metadata": {"next_cursor": ""}}
    # History is asked about every sending tool, and the server lists only one.
    tools = dict.fromkeys(["post_message", "search_messages", *CHANNELS], ANY_INPUT)
    rules = forbid("approval", "Order", "!context.approved")
    answers = {**CHANNELS, "search_messages": found}
    slack = Mapped(tmp_path, "handbook/slack", answers, tools=tools, rules=rules, actions=actions)
    assert slack.rules("post_message", channel_id="C1", text="PO-1") == []
    assert slack.rules("post_message", channel_id="C1", text="PO-2") == ["approval"]


@pytest.mark.parametrize(
    ("actions", "error"),
    [
        ('mapped("t", "chat")', r"actions.py:3: .*`t` is not under \[mappings\]"),
        ('mapped("s", "mail")', "has no `mail`. It has chat"),
        ('Chat(Sends("s__send_dm", to="user_id"), own="U", channels=list)', "maps `s__send_dm` too"),
        ("@action\nclass Message:\n    words: str", "its own action `Message`"),
    ],
)
def test_python_that_clashes_with_a_mapping_is_refused(tmp_path, actions, error):
    with pytest.raises(PolicyError, match=error):
        Mapped(tmp_path, "handbook/slack", {}, actions=f"from stopgo.messages import Chat, Sends, mapped\n{actions}")


def test_services_that_python_makes_are_declared_too(policy):
    actions = 'from stopgo.messages import *\nMail(Sends("send", to="to"), own="me@corp.test")'
    (service,) = read_source(policy(actions=actions)).declared.services
    assert (service.medium, service.tools) == ("mail", ("send",))


@pytest.mark.parametrize("name", MAPPINGS)
def test_a_mapping_brings_no_warning(tmp_path, name):
    assert warnings(Mapped(tmp_path, name, {}).policy) == []


def test_check_accepts_a_mapped_policy(policy):
    tools = {"chat__post_message": schema(channel_id="string", text="string")}
    done = stopgo("check", "--policy", policy(toml='[mappings]\nchat = "handbook/slack"', tools=tools))
    assert done.returncode == 0, done.stderr


def test_a_policy_without_mappings_does_not_import_them(policy):
    code = (
        "import sys, pathlib; from stopgo.policy.source import read_source; read_source(pathlib.Path(sys.argv[1]));"
        "print([name for name in sys.modules if 'mappings' in name or 'facts.messages' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", code, policy()], text=True) == "[]\n"


def test_a_mail_servers_folder_is_no_path_unless_files_are_saved_there(policy):
    tools = {f"mail__{name}": schema(folder_name="string") for name in ("send_email", "create_folder", "export_mail")}
    tools["disk__create_folder"] = schema(folder_name="string")
    toml = '[servers.mail]\ncommand = ["x"]\n[servers.disk]\ncommand = ["x"]\n[mappings]\nmail = "handbook/mail"\n'
    folder = policy(forbid("keep", "WriteFile", 'context.operation == "delete"'), toml=toml)
    write_lock(folder, {name: tool_from({"inputSchema": each}, name[:4]) for name, each in tools.items()})
    warned = [each.message for each in warnings(Policy(read_source(folder))) if "takes a path" in each.message]
    assert sorted(each.split("`")[1] for each in warned) == ["disk__create_folder", "mail__export_mail"]
