"""Every laptop can read the policy that it is sent, so that may spell out no credential."""

import pytest

from stopgo import StopgoError
from stopgo.policy.bundle import refuse_secrets
from stopgo.policy.source import read_source
from support import write_policy

SETTINGS = {
    '[servers.crm]\nurl = "https://crm.example.test"\nheaders.Authorization = "Bearer {}"': "hunter2",
    '[servers.crm]\nurl = "https://crm.example.test"\nheaders.X-Api-Key = "{}"': "hunter2",
    '[servers.crm]\ncommand = ["crm"]\nenv.CRM_PASSWORD = "{}"': "hunter2",
    '[servers.crm]\nurl = "https://crm.example.test"\nproxy = "http://ana:{}@proxy.example.test"': "hunter2",
    '[notify.chat]\nformat = "slack"\nurl = "https://hooks.slack.com/services/{}"': "T1/B1/hunter2",
    '[notify.pager]\nurl = "https://pager.example.test"\nsecret = "{}"': "hunter2",
}


@pytest.mark.parametrize("settings", SETTINGS)
def test_a_credential_is_sent_only_as_a_variable(settings, tmp_path):
    refuse_secrets(read_source(write_policy(tmp_path / "named", toml=settings.format("${NAME}"))))
    with pytest.raises(StopgoError, match="spells out") as raised:
        refuse_secrets(read_source(write_policy(tmp_path / "spelt", toml=settings.format(SETTINGS[settings]))))
    assert "hunter2" not in str(raised.value)


def test_a_setting_that_only_looks_like_a_credential_is_sent(tmp_path):
    settings = '[servers.crm]\ncommand = ["crm"]\nenv = { SSH_KEY = "/etc/key", SORT_KEY = "name", API_TOKEN = "" }'
    refuse_secrets(read_source(write_policy(tmp_path / "policy", toml=settings)))


def test_a_bases_secret_is_not_sent_although_a_layer_replaces_it(tmp_path):
    pager = '[notify.pager]\nurl = "https://pager.example.test"\nsecret = "{}"'
    write_policy(tmp_path / "base", toml='overridable = ["notify"]\n' + pager.format("hunter2"))
    team = write_policy(tmp_path / "team", toml='extends = ["../base"]\n' + pager.format("${NAME}"), baseline=False)
    with pytest.raises(StopgoError, match=r"base/stopgo\.toml spells out"):
        refuse_secrets(read_source(team))
