"""Each mapping against its server's own list of tools. docs/messages.md says how to get the lists."""

import re

import pytest

from mapping_support import Mapped, tools_of
from stopgo.facts.messages.values import Adapted
from stopgo.policy.mappings.graph_batch import TOOLS
from stopgo.policy.mappings.loading import MAPPINGS

NOT_OFFERED = {
    *("schedule_email", "edit_message", "set_channel_topic", "rename_channel", "upload_file"),
    *("add_worklog", "add_attachment"),
}
"""The benchmark's servers have these tools, and do not offer them to the agent."""


@pytest.mark.parametrize("name", MAPPINGS)
def test_the_mapped_tools_and_arguments_exist(tmp_path, name):
    tools = tools_of(name)
    declared = Mapped(tmp_path, name, {}, tools=tools).source.declared
    assert {tool.removeprefix("s__") for tool in declared.mapped_tools["s"]} - set(tools) <= {
        *NOT_OFFERED,
        "execute-tool",
    }
    for service in declared.services:
        for sends in service._tools.values():
            tool = tools.get(sends.tool.removeprefix("s__"))
            # A reshaped call has other names, and the tests of calls cover it.
            if tool and not (isinstance(sends, Adapted) and sends.reshape):
                named = {argument for argument in sends.arguments if not argument.endswith("-id")}
                assert named <= set(tool["inputSchema"]["properties"]), sends.tool


def test_each_batched_request_is_a_call_of_a_real_tool():
    tools = tools_of("Softeria/ms-365-mcp-server")
    for paths in TOOLS.values():
        for path, tool in paths.items():
            assert set(re.findall(r"{(\w+)}", path)) == set(tools[tool]["inputSchema"].get("required", ())) - {"body"}
