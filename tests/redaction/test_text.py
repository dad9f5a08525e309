import json
import random
import re

import orjson
import pytest

from tests.redaction import made_up
from tests.redaction.made_up import AWS_SECRET_KEY, OPAQUE_TOKEN, PASSWORD, SECRETS, noise
from turnguard.redaction import Redactor

redactor = Redactor(b"key")
MASK = re.compile(r"\[redacted:[a-z-]+:[0-9a-f]{6}\]")


def blanked(text: str) -> str:
    return MASK.sub("§", redactor.text(text))


@pytest.mark.parametrize("kind", SECRETS)
def test_a_mask_names_the_kind(kind):
    assert re.fullmatch(rf"\[redacted:{kind}:[0-9a-f]{{6}}\]", redactor.text(SECRETS[kind]))


@pytest.mark.parametrize("kind", SECRETS)
@pytest.mark.parametrize(
    "context",
    ["see §.", "a\\n§\\n", "\x1b[1;32m§\x1b[0m", "\\u001b[0m§", "my_§", "a%20§", "é§é", "`§`"],
)
def test_a_key_is_found_whatever_surrounds_it(kind, context):
    assert blanked(context.replace("§", SECRETS[kind])) == context


@pytest.mark.parametrize(
    "key",
    [
        made_up.anthropic_key(sort="oat01"),
        made_up.anthropic_key(sort="admin01"),
        "sk-" + noise(48),
        "github_" + "pat_" + noise(22) + "_" + noise(59),
    ],
)
def test_other_sorts_of_key(key):
    assert blanked(key) == "§"


NAMED = [
    "password=§",
    "DB_PASSWORD=§\nDEBUG=1",
    "export DB_PASSWORD='§'",
    "PGPASSWORD=§ psql",
    "DB_PASSWORD_PROD=§",
    "  - POSTGRES_PASSWORD=§",
    "db:\n  password: §\n  port: 5432",
    "     3\t  password: §",
    "password: |\n  §\n",
    "[db]\npassword = §\n",
    'password = "§"',
    'password: str = "§"',
    'const apiKey: string = "§";',
    'password := "§"',
    "'password' => '§',",
    'config["api_key"] = "§"',
    'connect(user="app", password="§")',
    "spring.datasource.password=§",
    '{"client_secret":"§"}',
    '{\\"password\\": \\"§\\", \\"a\\": 1}',
    '{\\\\\\"password\\\\\\": \\\\\\"§\\\\\\"}',
    "A=1\\nDB_PASSWORD=§\\nB=2",
    "db:\\n  password: §\\n",
    "\x1b[1mpassword\x1b[0m=§",
    '{"name": "DB_PASSWORD", "value": "§"}',
    '{"name":"DB_PASSWORD","value":"§"}',
    "- name: DB_PASSWORD\n  value: §",
    '<add key="ApiKey" value="§"/>',
    "<password>§</password>",
    "<password><![CDATA[§]]></password>",
    "define('DB_PASSWORD', '§');",
    "tool --password § --verbose",
    "tool --api-key=§",
    "ENV DB_PASSWORD §",
    "${DB_PASSWORD:-§}",
    "machine example.com login me password §",
    "CREATE USER app WITH PASSWORD '§';",
    "CREATE USER app IDENTIFIED BY '§';",
    "Server=db;Uid=app;Pwd=§;Database=x",
    "https://example.com/?user=me&password=§&page=2",
    "postgres://app:§@db:5432/app",
    "redis://:§@cache",
    "curl -s -u me:§ https://example.com",
    "curl https://example.com \\\n  --user 'me:§'",
    "mysql -u root -p§ app",
    "curl -H 'Authorization: Bearer §' https://example.com",
    "curl -H 'x-api-key: §' https://example.com",
    "Cookie: theme=dark; session=§",
]


@pytest.mark.parametrize("context", NAMED)
@pytest.mark.parametrize("secret", [PASSWORD, "correcthorse", OPAQUE_TOKEN])
def test_a_name_or_position_gives_a_password_away(context, secret):
    assert blanked(context.replace("§", secret)) == context


@pytest.mark.parametrize(
    ("context", "secret"),
    [
        ("the password: § is old", PASSWORD),
        ("DB_PASSWORD=§", "p@ss;w0rd&(more!"),
        ("DB_PASSWORD=§", "my" + "secretpassword"),
        ("DB_PASSWORD=§", "pässwörd"),
        ("password: §", "P@ssw0rd!"),
        ("password: §", "123456"),
        ("password: §", "S3cret.Pass"),
        ("password: §", "MWhSWcLBNk"),
        ("**Password:** §", PASSWORD),
        ("DB_PASSWORD=§)", "Summer(2024"),
        ('secret = "§"', "/pY8XIVsjDN7Zv/" + noise(20)),
        ("postgres://app:§@db/app", AWS_SECRET_KEY),
        ('passphrase = "§"', "correct horse battery staple"),
        ('password = "§"', 'say\\"when1'),
        ('password = "§"', noise(5000)),
        ("mongodb://app:§@db", "p@ss" + "w0rd"),
        ("aws_secret_access_key = §", AWS_SECRET_KEY),
        ("aws configure set aws_secret_access_key §", AWS_SECRET_KEY),
        ("AccountName=a;AccountKey=§;EndpointSuffix=core.windows.net", noise(86) + "=="),
        ("https://a.blob.core.windows.net/b?sv=2024&sig=§", noise(43) + "%3D"),
        ("https://§@example.com/repo.git", noise(40, made_up.HEX)),
        ("MAPS_KEY=§", OPAQUE_TOKEN),
        ("API Key: §", OPAQUE_TOKEN),
        ("token: §", "123e4567-e89b-12d3-a456-426614174000"),
        ("//registry.example.com/:_authToken=§", OPAQUE_TOKEN),
        ("Authorization: Basic §", "bWU6aHVu" + "dGVyMg=="),
    ],
)
def test_awkward_values(context, secret):
    assert blanked(context.replace("§", secret)) == context


def test_an_aws_secret_key_is_known_by_following_its_id():
    assert blanked(f"{SECRETS['aws-key-id']},{AWS_SECRET_KEY}") == "§,§"


@pytest.mark.parametrize(
    "text",
    [
        "token = get_token()",
        "token, value = get_atom(value[1:])",
        "password: str",
        "    password: SecretStr",
        "    private_key: x25519.X25519PrivateKey",
        "def login(password: str | None = None, token: Token2 = None):",
        "api_key=os.environ['API_KEY']",
        "api_key = os.getenv('API_KEY')",
        "API_KEY=process.env.API_KEY",
        "connect(password=password, secret=other)",
        "    api_key=api_key or default",
        "    password=db_password\n)",
        "self.password = password",
        "    password = candidate",
        "if password == guess:",
        "Token::new(1234)",
        "{password:e,signed:n,size:16}",
        'input("Password: ")',
        '"password=" + value + "&a=1"',
        'f"password={value}"',
        "PASSWORD=${DB_PASSWORD}",
        "PASSWORD=$DB_PASSWORD",
        "${PASSWORD:?missing1}",
        "password: {{ vault_password }}",
        "token: ${{ secrets.GITHUB_TOKEN }}",
        "API_KEY=<your key>",
        "API_KEY=your-api-key-here",
        "API_KEY=sk-ant-...",
        "API_KEY=sk-ant-api03-" + "x" * 40,
        "AKIA" + "IOSFODNN7EXAMPLE",
        "password=********",
        "PASSWORD=\nUSER=somebody1",
        "PWD=/home/me/project1",
        "private_key = '/etc/ssl/site.pem'",
        "password_file = 'secrets1'",
        '"password": "Enter your password"',
        "max_tokens=1024",
        "postgres://user:password@localhost/db",
        "http://localhost:8080/a@b",
        "git@github.com:owner/repo.git",
        "Authorization: Bearer $TOKEN",
        "Use the --password flag to log in.",
        "  --password PASSWORD   the password",
        "Forgot your password? The secret: practice every day.",
        "123e4567-e89b-12d3-a456-426614174000",
        "toolu_01A09q90qw90lq917835lq9 msg_01XFDUDYJgAACzvnptvVoYEL",
        'BEGIN = "-----BEGIN ' + 'PRIVATE KEY-----"\nEND = "-----END ' + 'PRIVATE KEY-----"',
    ],
)
def test_ordinary_text_stays_readable(text):
    assert redactor.text(text) == text


PEM = made_up.private_key()


@pytest.mark.parametrize(
    "text",
    [
        made_up.private_key("OPENSSH PRIVATE KEY"),
        made_up.private_key("PGP PRIVATE KEY BLOCK", "\nComment: made up\n"),
        made_up.private_key(preamble="\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00FF\n"),
        json.dumps(PEM),
        json.dumps(json.dumps(PEM)),
        PEM.replace("\n", "\r\n"),
        PEM.replace("\n", " "),
        PEM.replace("\n", '\\n" +\n    "'),
        "".join(f"{n:6}\t{line}\n" for n, line in enumerate(PEM.splitlines())),
        "".join(f"{n:6}→{line}\n" for n, line in enumerate(PEM.splitlines()[:-1])),
        "".join(f"keys/id_rsa:{line}\n" for line in PEM.splitlines()),
        PEM[:180],
        PEM[97:],
    ],
)
def test_no_line_of_a_private_key_survives(text):
    redacted = redactor.text(text + "\nThe rest stays.")

    assert [line for line in made_up.key_lines() if line[:10] in redacted] == []
    assert redacted.endswith("\nThe rest stays.")


def test_an_escaped_private_key_gets_the_same_mask():
    assert redactor.text(json.dumps(PEM)) == json.dumps(redactor.text(PEM))


@pytest.mark.parametrize("secret", [OPAQUE_TOKEN, SECRETS["github-token"]])
def test_one_secret_has_one_mask_however_it_is_found(secret):
    found = [
        redactor.text(f"password={secret}"),
        redactor.text(f"https://me:{secret}@example.com"),
        redactor.with_credentials([secret]).text(secret),
        redactor.json({"api_key": secret}),
        redactor.headers([("Authorization", f"Bearer {secret}")]),
        redactor.url(f"/?key={secret}"),
    ]

    assert len({MASK.search(str(item))[0] for item in found}) == 1


def test_masks_differ_by_secret_and_by_key():
    one, other = made_up.anthropic_key(1), made_up.anthropic_key(2)

    assert len({redactor.text(one), redactor.text(other), Redactor(b"other").text(one)}) == 3


def test_a_mask_hides_nothing_beside_it():
    mask = redactor.text(SECRETS["jwt"])

    assert blanked(mask + SECRETS["npm-token"]) == "§§"


def test_lone_surrogates_are_replaced():
    assert blanked(f"\udcff {SECRETS['jwt']}") == "\ufffd §"


def test_a_long_data_url_is_summarised():
    redacted = redactor.text(f"![](data:image/png;base64,{made_up.media(3000)})")

    assert re.fullmatch(r"!\[]\(data:image/png;base64,\[media:3000 bytes:\w{12}]\)", redacted)


def test_any_mixture_is_masked_once_and_for_all():
    rng = random.Random(0)
    pieces = [*SECRETS.values(), *(context.replace("§", PASSWORD) for context in NAMED)]
    glue = ["", " ", "\n", '"', "\\", "é", "\ud800", "=", ":", "]", "password=", "://a:", "@"]
    for _ in range(2000):
        parts = [rng.choice(pieces)[: rng.choice([12, 30, None])] for _ in range(3)]
        key = made_up.anthropic_key()
        parts.insert(rng.randrange(4), key)
        redacted = redactor.text("".join(part + rng.choice(glue) for part in parts))

        assert key[20:40] not in redacted
        assert redactor.text(redacted) == redacted
        orjson.dumps(redacted)
