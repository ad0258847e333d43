"""Building, testing and linting in the workspace only runs code, so `contained` never asks."""

COMMANDS = r"""
pytest -xvs -k 'a and not b' tests/test_app.py::test_app --tb=short -p no:cacheprovider
python -m pytest --cov=src --cov-report=term-missing -n auto -m 'not slow'
python3 -m unittest discover -s tests -p 'test_*.py'
python -c 'import sys; print(sys.version)'
python3 -m venv .venv
.venv/bin/python -m mypy --strict src
uv run --frozen pytest -q
uv run python src/util.py
uv build
poetry run black --check .
poetry check --lock
ruff check --fix --select I . && ruff format .
black -q src tests
tox -e py312 -- -k parser
coverage run -m pytest && coverage html
python manage.py makemigrations --check
alembic revision --autogenerate -m 'drop the old column'
npm test -- --watch=false
npm run -s build
npm run lint --workspace api
npm pack --dry-run
npx tsc --noEmit -p tsconfig.json
npx eslint . --ext .ts,.tsx --fix
npx prettier --write 'src/**/*.ts'
npx jest --testPathPattern='api/.*' -t 'installs a package'
npx playwright test --reporter=line
pnpm --filter @app/web test
pnpm -C docs run build
pnpm vitest run
yarn test --coverage
yarn workspace api build
bun test --timeout 5000 src
node --experimental-strip-types --test tests
deno test --allow-read
go test -count=1 -race -run 'TestA|TestB/c' ./...
go vet ./... && go build -o build/app ./cmd/app
go test -bench=. -benchmem -run '^$' ./...
go list -m -f '{{.Dir}}' all
go tool cover -func=coverage.out
CGO_ENABLED=0 GOOS=linux go build -ldflags '-s -w' .
cargo test --workspace --all-features -- --test-threads=1
cargo +nightly clippy --all-targets -- -D warnings
cargo run --release -- install
cargo fmt --all -- --check
make -j8 all CFLAGS='-O2 -g'
cmake -S . -B build -G Ninja -DCMAKE_PREFIX_PATH=/usr/local && ctest --test-dir build
g++ -std=c++20 -O2 -pthread -fsanitize=address -Wl,-rpath,/usr/lib -o build/a src/a.cc
./mvnw -B -pl core -am test -DskipITs
./gradlew clean build -x test
java -cp build Main
bundle exec rspec --format documentation
bin/rails test test/models
composer test
vendor/bin/phpstan analyse --level 8 src
php artisan test --filter reset
dotnet build -c Release /p:TreatWarningsAsErrors=true
mix test --trace
swift build -c release
flutter test
bazel build //src:all
just lint
mise run test
pre-commit run --all-files
terraform validate
helm lint docs
""".strip().splitlines()


def test_routine_work_only_runs_code(shared_project):
    labels = {command: shared_project.labels(command) for command in COMMANDS}
    assert {command: got for command, got in labels.items() if got != {"runs-code"}} == {}
