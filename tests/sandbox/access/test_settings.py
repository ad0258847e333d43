import pytest

from ecluse.grants.settings import paths_in, proxies_in, urls_in, without_logins

PIP = """\
[global]
# index-url = https://old.example/simple
index-url = https://me:hunter2@index.example/simple
proxy = http://proxy.example:3128
Cert = ~/certs/ca.pem
find-links =
    /wheels
    file:///more%20wheels
cache-dir = /not/an/index
"""


def test_what_pip_settings_name():
    assert urls_in(PIP) == ["https://me:hunter2@index.example/simple"]
    assert proxies_in(PIP) == ["http://proxy.example:3128"]
    assert paths_in(PIP) == ["~/certs/ca.pem", "/wheels", "/more wheels"]


def test_goproxy_names_registries_and_no_proxy():
    text = "GOPROXY=https://a.example,https://b.example|direct\n"
    assert urls_in(text) == ["https://a.example", "https://b.example"]
    assert proxies_in(text) == []


def test_xml_namespaces_and_comments_name_no_registry():
    text = """<settings xmlns="http://maven.apache.org/x"
      a="http://www.w3.org/y"><!-- <url>https://no.example</url>
    --><url>https://yes.example/m2</url></settings>"""
    assert urls_in(text) == ["https://yes.example/m2"]


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("index-url = https://me:hunter2@x.example/\n", "index-url = https://x.example/\n"),
        ("fund=false\n//x.example/:_authToken=hunter2\n_auth=hunter2", "fund=false\n"),
        ('[registries.a]\ntoken = "hunter2"\n', "[registries.a]\n"),
        (
            "<server><id>a</id><password>\nhunter2</password></server>",
            "<server><id>a</id></server>",
        ),
        ("<id>auth-mirror</id>\n", "<id>auth-mirror</id>\n"),
        ("index-url = https://auth.example/\n", "index-url = https://auth.example/\n"),
        ('BUNDLE_GEMS__EXAMPLE__COM: "hunter2"\nBUNDLE_JOBS: "2"\n', 'BUNDLE_JOBS: "2"\n'),
        ('a = { url = "https://x.example", token = "hunter2" }\n', ""),
        ("jvm=-Xmx1g\nmine=ghp_" + "a1B2" * 9 + "\n", "jvm=-Xmx1g\n"),
    ],
)
def test_without_logins(text, public):
    assert without_logins(text) == public
