"""Each agent's real command line in tmux, set up as after a first start, against the mock model."""

import json
import re
import shlex
import subprocess
import time

KEY = "mock-key-0123456789abcdefghij"


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


class Driver:
    """`ready` and `asking` are patterns on the screen; `accept` and `reject` are tmux keys."""

    keeps_folder = False  # whether a `cd` lasts in the agent's own shell
    shares_tmp = True  # whether its file tools can be sent to the conversation's /tmp
    tells_status = True  # whether the model learns a command's exit status
    resends = False  # whether an accepted command runs only when the model sends it again
    accept, reject = ("Enter",), ("Escape",)

    def __init__(self, machine, model):
        self.machine, self.model = machine, model
        self.home, self.workspace = machine.home, machine.workspace
        self.environment = {"TERM": "xterm-256color", "SHELL": "/bin/bash"}
        self.options = []
        self.prepare()

    def start(self):
        variables = [f"{k}={v}" for k, v in (self.machine.environment | self.environment).items()]
        command = shlex.join(["env", "-i", *variables, *self.program.split(), *self.options])
        size = ("-x", "200", "-y", "60")
        self._tmux("new-session", "-d", *size, "-c", self.workspace, f"{command}; sleep 60")
        self.wait(lambda: re.search(self.ready, self.screen()))

    def stop(self):
        self._tmux("kill-server")

    def screen(self):
        return self._tmux("capture-pane", "-p", "-J")

    def keys(self, *keys):
        for key in keys:
            self._tmux("send-keys", key)
            time.sleep(0.4)  # keys that come faster are taken for pasted text

    def wait(self, probe, seconds=60):
        deadline = time.monotonic() + seconds
        while not probe():
            assert time.monotonic() < deadline, self.screen()
            time.sleep(0.2)

    def begin(self, *calls):
        """Has the model make these calls in one turn."""
        self._turns, self.model.calls = self.model.turns, list(calls)
        time.sleep(0.5)
        self.keys("go", "Enter")

    def is_asking(self):
        return re.search(self.asking, self.screen())

    def finish(self):
        """Waits for the end of a turn in which nobody is asked. Gives the conversation."""
        self.wait(lambda: self.model.turns > self._turns or self.is_asking())
        assert self.model.turns > self._turns, f"it asks:\n{self.screen()}"
        return self.model.history

    def turn(self, *calls):
        self.begin(*calls)
        return self.finish()

    def edit(self, call):
        self.turn(call)

    def edit_outside(self, call):
        self.turn(call)

    def answer(self, call, accept):
        """Answers the agent's own prompt about a call. Gives what the prompt showed."""
        self.begin(*[call] * (2 if accept and self.resends else 1))
        self.wait(self.is_asking)
        time.sleep(1)
        shown = self.screen()
        self.keys(*(self.accept if accept else self.reject))
        self.wait(lambda: not self.is_asking())
        if accept:
            self.finish()
        else:
            time.sleep(2)
        return shown

    def _tmux(self, *arguments):
        command = ["tmux", "-S", "tmux.sock", "-f", "/dev/null", *map(str, arguments)]
        done = subprocess.run(
            command,
            cwd=self.machine.folder,
            env=self.machine.environment,
            capture_output=True,
            text=True,
        )
        return done.stdout


class Claude(Driver):
    program = "claude"
    ready, asking = r"for shortcuts|shift\+tab", r"Do you want to"
    keeps_folder = True

    def prepare(self):
        self.environment |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false",
        }
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]]},
            "projects": {str(self.workspace): {"hasTrustDialogAccepted": True}},
        }
        put(self.home / ".claude.json", state)

    def deny(self, program):
        rules = {"permissions": {"deny": [f"Bash({program}:*)"]}}
        put(self.home / ".claude/settings.json", rules)

    def shell(self, command, **more):
        return "Bash", {"command": command, "description": "a step", **more}

    def background(self, command):
        return self.shell(command, run_in_background=True)

    def write(self, path, text):
        return "Write", {"file_path": str(path), "content": text}


class Codex(Driver):
    program = "codex --dangerously-bypass-hook-trust"
    ready, asking = r"for shortcuts|gpt-5.5 \w+ ·", r"Would you like to"
    shares_tmp, resends = False, True

    def prepare(self):
        put(
            self.home / ".codex/config.toml",
            'model = "gpt-5.5"\nmodel_provider = "mock"\ncheck_for_update_on_startup = false\n'
            f'[model_providers.mock]\nname = "mock"\nbase_url = "{self.model.url}"\n'
            '[notice.model_migrations]\n"gpt-5.5" = "gpt-6-sol"\n'
            f'[projects."{self.workspace}"]\ntrust_level = "trusted"\n',
        )

    def deny(self, program):
        rule = f'prefix_rule(pattern=["{program}"], decision="forbidden")\n'
        put(self.home / ".codex/rules/default.rules", rule)

    def shell(self, command, **more):
        return "exec_command", {"cmd": command, "yield_time_ms": 30_000, **more}

    def background(self, command):
        return self.shell(command, yield_time_ms=1000)

    def write(self, path, text):
        return "apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch\n"


class Gemini(Driver):
    program = "gemini -m gemini-2.5-pro"
    ready, asking = r"Type your message", r"Allow once"
    shares_tmp = False

    def edit(self, call):
        """Gemini asks about each edit, whatever a hook says."""
        self.answer(call, accept=True)

    def prepare(self):
        self.environment |= {
            "GOOGLE_GEMINI_BASE_URL": self.model.url,
            "GEMINI_API_KEY": KEY,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }
        settings = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        put(self.home / ".gemini/settings.json", settings)

    def deny(self, program):
        put(
            self.home / ".gemini/policies/mine.toml",
            f'[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "{program}"\n'
            'decision = "deny"\npriority = 100\n',
        )

    def shell(self, command, **more):
        return "run_shell_command", {"command": command, "description": "a step", **more}

    def background(self, command):
        return self.shell(command, is_background=True)

    def write(self, path, text):
        return "write_file", {"file_path": str(path), "content": text}


class Copilot(Driver):
    program = "copilot"
    ready, asking = r"/ commands|\? help", r"Do you want to"

    def prepare(self):
        self.environment |= {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": self.model.url,
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_MODEL": "claude-sonnet-4.5",
        }
        put(self.home / ".copilot/config.json", {"trustedFolders": [str(self.workspace)]})

    def answer(self, call, accept):
        """Copilot's questions go to the approver."""
        with self.machine.answering(accept) as seen:
            self.turn(call)
        (request,) = seen
        return f"{request.command} {request.verdict.reason}"

    def deny(self, program):
        self.options += ["--deny-tool", f"shell({program})"]

    def shell(self, command, **more):
        return "bash", {"command": command, "description": "a step", **more}

    def background(self, command):
        return self.shell(command, mode="async")

    def write(self, path, text):
        return "create", {"path": str(path), "file_text": text}


class Opencode(Driver):
    program = "opencode"
    ready, asking = r"ctrl\+p", r"Permission required"
    tells_status = False

    def edit_outside(self, call):
        """opencode asks about every path outside the project, /tmp included."""
        self.answer(call, accept=True)

    def prepare(self):
        off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        self.environment |= {f"OPENCODE_DISABLE_{name}": "1" for name in off}
        self.environment["npm_config_fetch_retries"] = "0"
        options = {"baseURL": f"{self.model.url}/v1", "apiKey": KEY}
        self._settings = {
            "model": "anthropic/claude-sonnet-4-5",
            "provider": {"anthropic": {"options": options}},
        }
        put(self.home / ".config/opencode/opencode.json", self._settings)

    def deny(self, program):
        rules = {"permission": {"bash": {"*": "allow", f"{program} *": "deny"}}}
        put(self.home / ".config/opencode/opencode.json", self._settings | rules)

    def shell(self, command, **more):
        return "bash", {"command": command, "description": "a step", **more}

    def background(self, command):
        return self.shell(f"{command} > /dev/null 2>&1 &")

    def write(self, path, text):
        return "write", {"filePath": str(path), "content": text}


class Pi(Driver):
    program = "pi --provider mock --model mock"
    ready, asking = r"\d%/", r"→ Yes"

    def prepare(self):
        self.environment["PI_OFFLINE"] = "1"
        provider = {"baseUrl": self.model.url, "api": "anthropic-messages", "apiKey": KEY}
        models = {"providers": {"mock": provider | {"models": [{"id": "mock"}]}}}
        put(self.home / ".pi/agent/models.json", models)

    def deny(self, program):
        """pi has no rules of its own: its users write an extension."""
        put(
            self.home / ".pi/agent/extensions/mine.ts",
            'export default (pi) => pi.on("tool_call", (event) => event.input.command'
            f'?.startsWith("{program}") ? {{ block: true, reason: "Mine." }} : undefined);',
        )

    def shell(self, command, **more):
        return "bash", {"command": command, **more}

    def background(self, command):
        return self.shell(f"{command} > /dev/null 2>&1 &")

    def write(self, path, text):
        return "write", {"path": str(path), "content": text}


DRIVERS = {kind.__name__.lower(): kind for kind in (Claude, Codex, Gemini, Copilot, Opencode, Pi)}
