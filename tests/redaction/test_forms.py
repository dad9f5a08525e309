"""Secrets as tools print them: across lines, in lists, in code and encoded."""

import base64
import json

import pytest

from tests.redaction import made_up
from tests.redaction.made_up import OPAQUE_TOKEN, PASSWORD
from tests.redaction.test_text import MASK, blanked, redactor

FORMS = [
    "     4\t- name: DB_PASSWORD\n     5\t  value: §",
    "     9→- name: DB_PASSWORD\n    10→  value: §",
    "4:- name: DB_PASSWORD\n5-  value: §",
    "+  - name: DB_PASSWORD\n+    value: §",
    "   - name: DB_PASSWORD\n-    value: §\n+    value: §",
    "db:\n  password:\n    §\n  port: 1",
    'password:\n  "§"',
    "     1\tpassword:\n     2\t  §\n",
    "+  password:\n+    §\n",
    '["tool","--password","§"]',
    '"Cmd": [\n "redis-server",\n "--requirepass",\n "§"\n]',
    '[\\"--password\\", \\"§\\"]',
    "Command '['tool', '--api-key', '§']' returned",
    "Command '['mysql', '-u', 'root', '-p§']' returned",
    "args:\n- --password\n- §",
    '  7\t  - "--password"\n  8\t  - "§"\n',
    "machine example.com\n  login me\n  password §\n",
    "  1\tmachine example.com\n  2\tlogin me\n  3\tpassword §",
    "machine example.com\npassword §\nlogin me",
    "DSN=app:§@tcp(db:3306)/app",
    "jdbc:oracle:thin:scott/§@db:1521/x",
    '{"Name":"/prod/db/password","Type":"SecureString","Value":"§"}',
    '"Name": "/prod/db",\n  "Type": "SecureString",\n  "Value": "§"',
    '{"ParameterKey":"DBPassword","ParameterValue":"§"}',
    "ParameterKey=DBPassword,ParameterValue=§ ParameterKey=A",
    "<name>db.password</name><value>§</value>",
    "<key>Password</key>\n\t<string>§</string>",
    '"db_password": {\n  "sensitive": true,\n  "type": "string",\n  "value": "§"\n}',
    'variable "db_password" {\n  type    = string\n  default = "§"\n}',
    '  ~ password = "§" -> "§"',
    "SSHPASS=§",
    "port 6379\nrequirepass §\n",
    "redis-server --requirepass §",
    '"SecretString": "§"',
    'psk="§"',
    "auth=('admin','§')",
    "HTTPBasicAuth(user, '§')",
    'ds.setPassword("§");',
    "process.env.DB_PASSWORD || '§'",
    'os.getenv("DB_PASSWORD") or "§"',
    "redis-cli -h cache -a § ping",
    '["redis-cli", "-a", "§", "ping"]',
]
# Only a value that looks random counts here.
AMBIGUOUS_FORMS = [
    'export BW_SESSION="§"',
    "> Authorization: SSWS §\r\n",
    '{"Authorization": "SSWS §"}',
    '[["x-api-key","§"]]',
    '[\n  "x-api-key",\n  "§"\n]',
    "[(b'authorization', b'Bearer §')]",
    "[(b'x-api-key', b'§')]",
    "  .dockerconfigjson: §",
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("secret", [PASSWORD, "correcthorse", OPAQUE_TOKEN])
def test_a_password_is_masked(form, secret):
    assert blanked(form.replace("§", secret)) == form


@pytest.mark.parametrize("form", AMBIGUOUS_FORMS)
@pytest.mark.parametrize("secret", [OPAQUE_TOKEN, "a1b2" * 8])
def test_a_token_is_masked(form, secret):
    assert blanked(form.replace("§", secret)) == form


@pytest.mark.parametrize(
    "form",
    [
        '{"args": ["tool", "--password", "§", "--verbose"]}',
        '{"headers": [["accept", "text/html"], ["x-api-key", "§"]]}',
        '{"headers": [["Authorization", "Bearer §"]]}',
        '{"Authorization": "SSWS §"}',
        '{"Name": "/prod/db", "Type": "SecureString", "Value": "§"}',
        '{"SecretString": "§"}',
    ],
)
def test_decoded_json_is_masked_and_reported(form):
    value = json.loads(form.replace("§", OPAQUE_TOKEN))

    assert MASK.sub("§", json.dumps(redactor.json(value))) == form
    assert len(list(redactor.find(value))) == 1


@pytest.mark.parametrize(
    "items",
    [
        ["password", "password2"],
        ["username", "password", "address1line"],
        ["x-api-key", "x-amz-content-sha256"],
        ["api_key", "oauth2ClientId"],
        ["AWS_SECRET_ACCESS_KEY", "S3_BUCKET"],
        ["--password", "--verbose"],
        ["--password", "db_password"],
        ["--password", "$(DB_PASSWORD)"],
        ["--no-password", "mydatabase"],
    ],
)
def test_a_list_of_names_stays_readable(items):
    assert redactor.json(items) == items
    assert redactor.text(json.dumps(items)) == json.dumps(items)


@pytest.mark.parametrize("encode", [base64.b64encode, base64.encodebytes])
def test_an_encoded_private_key_is_a_finding_and_a_certificate_is_not(encode):
    key, certificate = (
        encode(made_up.private_key(label).encode()).decode().strip()
        for label in ("EC PRIVATE KEY", "CERTIFICATE")
    )

    found = redactor.find({"tls.crt": certificate, "tls.pem": key})

    assert [path for path, _ in found] == [("tls.pem",)]
    assert blanked(f"{certificate}\n\n{key}") == "§\n\n§"


@pytest.mark.parametrize("indent", [None, 2, 4, "\t"])
def test_an_encoded_docker_config_is_masked(indent):
    config = json.dumps({"auths": {"example.com": {"password": PASSWORD}}}, indent=indent)

    assert blanked(base64.b64encode(config.encode()).decode()) == "§"


@pytest.mark.parametrize(
    "text",
    [
        "existingSecret: postgres-creds",
        "/etc/passwd:root:x:0:0:root:/root:/bin/bash",
        "password:\n  type: string",
        "password:\n  minLength:\n    8",
        "secrets:\n- regcred2024",
        "if not password:\n    continue",
        "password:\n    What the user typed.",
        "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:",
        "- --password\n- --verbose",
        'keyring.set_password("service1", user, password)',
        'get_secret("database1")',
        'label = password or "(blank)"',
        "Set the requirepass directive.",
        "bash: sshpass: command not found",
        "the machine learning password policy",
        'fmt.Sprintf("%s:%s@tcp(%s)/app", user, password, host)',
        "auth=('user', 'pass')",
        "authorization, see docs/oauth2/overview",
        "@PSK_8: 8-PSK",
        "<code>{ psk: &#x3C;Buffer|DataView> }</code>",
        "redis-cli ping && ls -a folder",
        'variable "db_password" {\n  default = null\n}',
    ],
)
def test_ordinary_text_stays_readable(text):
    assert redactor.text(text) == text
