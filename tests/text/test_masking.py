import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ecluse.text.masking import Masker, find_secrets, mask

# Made up, and put together here so that no scanner takes this file for a leak.
RANDOM = "q7Zx3Kp9Lm2Vb8Nc4Rt6Yw1Hs5Df0GjA" * 3
COMMIT = "9fceb02d0ae598e95dc970b74767f19372d61af8"
KEY_LINES = [RANDOM[:64], RANDOM[5:69], "Zm9vYg=="]
BEGIN, END = (f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))

TOKENS = [
    "AKIA" + RANDOM[:16].upper(),
    "ghp_" + RANDOM[:36],
    "ghp_" + RANDOM[:40],
    "github_pat_" + RANDOM[:22] + "_" + RANDOM[:59],
    "glpat-" + RANDOM[:20],
    "xoxb-" + "1234567890-1234567890-" + RANDOM[:24],
    "ASIA" + RANDOM[:16].upper(),
    "ghs_" + RANDOM[:36],
    "glrt-" + RANDOM[:20],
    "glpat-" + RANDOM[:27] + ".01." + RANDOM[:9],
    "xapp-" + "1-" + RANDOM[:40],
    "https://hooks.slack" + ".com/services/T01/B01/" + RANDOM[:24],
    "sq0csp-" + RANDOM[:43],
    "sk-" + RANDOM[:48],
    "sk-ant-" + "api03-" + RANDOM[:80],
    "sk-proj-" + RANDOM[:80],
    "sk-svcacct-" + RANDOM[:74],
    *(prefix + RANDOM[:40] for prefix in ("dop_v1_", "hvs.", "lin_api_", "shpat_", "sha256~")),
    "sk_live_" + RANDOM[:24],
    "AIza" + RANDOM[:35],
    "npm_" + RANDOM[:36],
    "hf_" + RANDOM[:34],
    "pypi-AgEIcHlwaS5vcmc" + RANDOM[:80],
    "SG." + RANDOM[:22] + "." + RANDOM[:43],
    "123456789:AA" + RANDOM[:33],
    "eyJ" + RANDOM[:20] + ".eyJ" + RANDOM[:30] + "." + RANDOM[:43],
]


@pytest.mark.parametrize("token", TOKENS)
@pytest.mark.parametrize("template", ["{}", "echo '{}' > f", 'x = "{}";', r"printf 'a\n{}\n'"])
def test_tokens_are_known_by_their_shape(template, token):
    assert mask(template.format(token)) == template.format("•" * len(token))


@pytest.mark.parametrize(
    "text",
    [
        "curl -H 'Authorization: Bearer «abc.def»' https://example.com",
        'curl -H "authorization: Basic «dXNlcjpwdw==»" x',
        f'curl -H "X-Api-Key: «{RANDOM[:20]}»" x',
        f'headers = {{"Authorization": "Bearer «{RANDOM[:20]}»"}}',
        f"curl -H 'Cookie: session=«{RANDOM[:20]}»' x",
        "git clone https://me:«hunter2»@example.com/x.git",
        "psql postgres://app:«p@ss!word»@db:5432/app",
        "REDIS_URL=redis://:«swordfish»@cache",
        f"curl 'https://example.com/?access_token=«{RANDOM[:20]}»&page=2'",
        f"git clone https://«{RANDOM[:20]}»@example.com/x.git",
        f"curl 'https://example.com/v1?a=1&key=«{RANDOM[:20]}»'",
        f"curl https://example.com/api/webhooks/1234/«{RANDOM[:40]}»",
        f"awsKey('«{RANDOM[:40]}»')",
        "PASSWORD=«swordfish» ./run",
        "PASSWORD=«john.doe1» ./run",
        "PASSWORD='«$ecret!1»' ./run",
        "ENV DB_PASSWORD «swordfish»",
        "tool --password «no-one.knows»",
        'api_key = "«abcdefghijklmnop»"',
        "PGPASSWORD=«1234» psql",
        "export DB_PASSWORD='«p@ss$w0rd!»'",
        'export DB_PASSWORD="«correct horse battery»" && make',
        "docker run -e MYSQL_ROOT_PASSWORD=«root» mysql",
        "DB_PASS=«hunter2»\r\nOTHER=1\r\n",
        "API_KEY=«abcdefgh»",
        f"STRIPE_KEY=«{RANDOM[:20]}»",
        f"export AWS_SECRET_ACCESS_KEY=«/{RANDOM[:19]}/{RANDOM[:19]}»",
        f"aws configure set aws_secret_access_key «{RANDOM[:40]}»",
        f"GITHUB_TOKEN=«{COMMIT}» gh pr list",
        f"//registry.example.com/:_authToken=«{RANDOM[:20]}»",
        "tool --password «swordfish» --verbose",
        "tool --password=«swordfish»",
        "tool --db-password '«sword fish»'",
        "tool --token «abcdef123»",
        "kubectl create secret generic db --from-literal=password=«swordfish»",
        "docker secret --password «swordfish»",
        "mysql -u root -p«swordfish» app",
        "sshpass -p «swordfish» ssh host",
        "docker login -u me -p «swordfish»",
        "redis-cli -h db -a «swordfish» ping",
        "curl -s \\\n  -u admin:«swordfish» https://example.com",
        "curl --user 'admin:«swordfish»' https://example.com",
        "openssl enc -pass pass:«swordfish»",
        "psql -c \"ALTER USER app WITH PASSWORD '«swordfish»'\"",
        'password = "«swordfish»"',
        'password: str = "«swordfish»"',
        "const apiKey = '«abc123def456»';",
        'const API_KEY = "«my-secret-api-key»"',
        'secret := "«abc123def456»"',
        '{"user": "me", "password": "«mypassword»"}',
        r'curl -d "{\"password\":\"«swordfish»\"}" x',
        "curl -d 'user=me&password=«swordfish»' x",
        "config['password'] = '«swordfish»'",
        "  password: «swordfish»\n",
        "  POSTGRES_PASSWORD: «Swordfish»\n",
        "+  client_secret: «abc123def456»\n",
        "password = «hunter2»\n",
        "spring.datasource.password=«swordfish»\n",
        "<password>«hunter2»</password>",
        "Server=db;User Id=sa;Password=«Swordfish»;",
    ],
)
def test_values_are_known_by_the_words_before_them(text):
    before, rest = text.split("«")
    value, after = rest.split("»")
    assert mask(before + value + after) == before + "•" * len(value) + after


@pytest.mark.parametrize(
    "text",
    [
        f"git show {COMMIT} && git checkout {COMMIT[:7]}",
        f"docker pull app@sha256:{COMMIT}{COMMIT[:24]}",
        f"CACHE_KEY={COMMIT} SORT_KEY=created_at make",
        "id=123e4567-e89b-12d3-a456-426614174000",
        "git commit -m 'Fix the password reset and the token refresh'",
        "git checkout -b task-1234567890abcdefghijklmnop",
        "grep -rn 'password=' src",
        "docker login --password-stdin < f",
        "psql --no-password app",
        "mysql -p app",
        "mkdir -p build && docker run -p 80:80 -u 1000:1000 app",
        'PASSWORD=$DB_PASSWORD TOKEN=${TOKEN} SECRET="$1" run',
        'curl -H "Authorization: Bearer $TOKEN" https://me:${PASS}@example.com',
        "PASSWORD_FILE=/run/secrets/db MAX_TOKENS=100000 PWD=/home/me run",
        "password: ${{ secrets.PASSWORD }}",
        "password = read_password()",
        "password = os.environ['PASSWORD']",
        "login(user=user, password=password)",
        "connect(\n    password=self.password,\n    token=token2,\n)",
        "self.password = password",
        "def login(password: str, token: bytes) -> None:",
        "  password: string\n  token: Token\n",
        "if password == other or token === expected:",
        'label = {"password": "Enter your password"}',
        'PASSWORD_VARIABLE = "DB_PASSWORD"',
        "token = tokens[0]",
        'token = "identifier"',
        "API_KEY=<your-key> PASSWORD=xxxxxxxx",
        "--- PASS: TestLogin (0.01s)",
        "https://example.com:8080/a@b ssh://git@example.com:22/x",
        f'if line == "{BEGIN}": return',
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert find_secrets(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "PASSWORD=$(touch marker)",
        'PASSWORD="a$(touch marker)"',
        "PASSWORD=a$(touch marker)",
        "PASSWORD=`touch marker`",
        "PASSWORD= touch marker",
        "PASSWORD=abc1;touch marker",
        "PASSWORD=abc1 touch marker",
        'echo "password="; touch marker; echo ""',
        f"echo {BEGIN}; touch marker; echo {END}",
        f"echo '{BEGIN}'\ntouch marker\necho '{END}'",
    ],
)
def test_a_mask_does_not_hide_code(text):
    assert "touch marker" in mask(text)


@pytest.mark.parametrize("gap", ["\n", "\r\n", "\n    ", "\n+", "\n-", r"\n", '\\n" +\n  "'])
def test_private_keys(gap):
    masked = mask(gap.join([BEGIN, *KEY_LINES, END]))
    assert BEGIN in masked
    assert END in masked
    assert not any(line[:6] in masked for line in KEY_LINES)


def test_an_encrypted_key_without_its_end():
    text = f"{BEGIN}\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,AB12\n\n{KEY_LINES[0]}\n"
    assert [(secret.kind, secret.line) for secret in find_secrets(text)] == [("private key", 5)]


def test_a_generated_password_is_hidden_past_its_punctuation():
    assert mask("SECRET_KEY=k3j&9x!z(q\n") == "SECRET_KEY=•••&••••••\n"


def test_secrets_say_where_and_what():
    found = find_secrets(f"a\nPASSWORD=hunter2\n\nGITHUB_TOKEN={TOKENS[1]}")
    assert [(secret.kind, secret.line) for secret in found] == [
        ("password", 2),
        ("GitHub token", 4),
    ]
    assert "hunter2" not in repr(found)


def test_a_distinctive_value_is_hidden_wherever_it_recurs():
    masker = Masker("PASSWORD=hunter2 POSTGRES_PASSWORD=postgres login postgres hunter2")
    assert masker.masked.endswith(" login postgres •••••••")
    assert masker.mask("Unknown operand hunter2.") == "Unknown operand •••••••."


PIECES = ["password", "TOKEN", "=", ": ", " ", "\n", '"', "'", "hunter2", "İ", "://a:", "@", BEGIN]


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(st.sampled_from(PIECES + TOKENS[:3]), max_size=20).map("".join))
def test_masking_keeps_offsets_and_lines(text):
    masked = mask(text)
    assert all(new in (old, "•") for old, new in zip(text, masked, strict=True))
    assert masked.count("\n") == text.count("\n")


@pytest.mark.parametrize(
    "text",
    [
        "docker login -u me --password «swordfish»",
        "echo «swordfish» | docker login --password-stdin -u me",
        "printf %s '«sword fish»' | gh secret set API",
        "gh secret set API -b «swordfish»",
        "gh auth login --with-token <<< «swordfish»",
        "sqlcmd -U sa -P «swordfish»",
        "mongosh -u me -p «swordfish» db.example.com",
        "redis-cli auth «swordfish»",
        "curl -b 'id=«swordfish»' https://example.com",
        "aws configure set aws_session_token «swordfish»",
        "aws ssm put-parameter --name a --value «swordfish»",
        "kubectl create secret generic a --from-literal=user=«swordfish»",
        "fly secrets set DATABASE=«swordfish»",
        "heroku config:set SALT=«swordfish»",
        "vault kv put secret/app salt=«swordfish»",
        "npm config set //example.com/:_authToken «swordfish»",
        "poetry config pypi-token.pypi «swordfish»",
        "cargo login «swordfish»",
        "twine upload -u me -p «swordfish» build/out.o",
        "ldapsearch -D cn=me -w «swordfish»",
        "smbclient //example.com/a -U me%«swordfish»",
        "sqlplus me/«swordfish»@db",
        "mytool -u me -p «hunter2» sync",
        "mytool login «Sw0rdfish»",
        "echo «Sw0rdfish» | mytool login --stdin",
        "./deploy.sh --creds me:«Sw0rdfish» --region Eu2Central",
        "mytool --user me:«Sw0rdfish» get",
        "DB_PW=«Sw0rdfish» ./run",
        "mytool -k «0123456789abcdef0123» sync",
        "7z a -p«Sw0rdfish» a.7z src",
        "lftp -u me,«Sw0rdfish» example.com",
        "xfreerdp /u:me /p:«Sw0rdfish»",
        "mount -t cifs //example.com/a /mnt -o user=me,pass=«Sw0rdfish»",
        "curl -H 'Subscription-Key: «Sw0rdfish»' https://example.com",
        "mvn sonar:sonar -Dsonar.login=«Sw0rdfish»",
        "doppler secrets set SALT «Sw0rdfish»",
        "python3 -c \"open('.env','w').write('SALT=«Sw0rdfish»')\"",
        "zip -P «swordfish» a.zip README.md",
        "ssh-keygen -N «swordfish» -f key",
        "htpasswd -b users dev «swordfish»",
        "echo «dev:swordfish» | chpasswd",
        "echo «swordfish» | sudo -S ls",
        "export SIGNING_KEY='«sword fi$h!»'; true",
        'T=«sw0rdfish»; curl -H "Authorization: Bearer $T" https://example.com',
        'P=«sw0rdfish»; git clone "https://me:$P@example.com/a.git"',
        "echo SALT=«swordfish» >> .env",
        "echo 'export SALT=\"«sword fish»\"' | tee -a .env",
        "cat > .env <<E\n# settings\nSALT=«swordfish»\n\nPORT=«3000»\nE",
        "{ echo A=«swordfish»; echo B=«marlin»; } > .env.local",
        "printf 'db:\\n  salt: «swordfish»\\n' > secrets.yaml",
        "echo «c3dvcmRmaXNo==» > server.key",
        "sed -i 's/^SALT=.*/SALT=«swordfish»/' .env",
        "sed -i '$a SALT=«swordfish»' .env",
    ],
)
def test_values_are_known_by_where_the_command_sends_them(text, shared_project):
    command = text.replace("«", "").replace("»", "")
    expected = re.sub("«(.*?)»", lambda value: "•" * len(value[1]), text)
    assert Masker(command, shared_project.analysis(command)).masked == expected


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("docker login -p 'rm -r docs'; rm -r docs", "; rm -r docs"),
        ("A_KEY='rm -r docs'; $A_KEY", "rm -r docs"),
        ("A_KEY=main; git push -f origin main", "origin main"),
        ("echo A=build/out.o >> .env; rm build/out.o", "rm build/out.o"),
        ("echo A=example.com >> .env; curl https://example.com/a1", "https://example.com/a1"),
        ("kubectl delete secret Shop2Login", "Shop2Login"),
        ("mytool login --account Shop2Account", "Shop2Account"),
        ("docker run -u 1000 -p 8080:80 -w /app2 node20", "-p 8080:80 -w /app2 node20"),
        ("mytool login Shop2.example.com", "Shop2.example.com"),
        ("pytest -k TestLogin2", "TestLogin2"),
        ("kubectl create configmap a --from-literal=colour=blue", "colour=blue"),
    ],
)
def test_calling_a_word_a_secret_does_not_hide_what_is_done(command, shown, shared_project):
    assert shown in Masker(command, shared_project.analysis(command)).masked
