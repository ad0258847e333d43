"""The shipped profiles for C and C++, Java and Ruby."""

import pytest

CASES = {
    "c": (
        "cmake -S . -B build; cmake -Bbuild -DX=1; cmake --build build -j4; ctest; "
        "./configure; make -j4; make check; gcc -Wall -c a.c; meson test -C build; ninja -C build",
        "cmake --install build; cmake -P a.cmake; "
        "make install; ninja install; make deploy; ./a.out",
    ),
    "java": (
        "mvn -q test; mvn clean verify; ./mvnw package -DskipTests; ./gradlew test --tests A; "
        "gradle clean build; javac A.java",
        "mvn deploy; mvn clean deploy; ./mvnw clean deploy; ./gradlew build publish",
    ),
    "ruby": (
        "bundle exec rspec spec/a_spec.rb; bundle exec rake test; bin/rails test; rubocop -a",
        "bundle exec rake release; rake test db:drop; bin/rails db:drop; bundle install",
    ),
}


@pytest.mark.parametrize("profile", CASES)
def test_everyday_work_runs_and_what_publishes_or_installs_asks(desk, profile):
    for expected, commands in zip(("allow", "ask"), CASES[profile], strict=True):
        decided = {c: desk.decision(c, "allowlist", profile=profile) for c in commands.split("; ")}
        assert decided == dict.fromkeys(decided, expected)
