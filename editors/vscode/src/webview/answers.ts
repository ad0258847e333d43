// The buttons and fields with which a person answers one request.

import type { Mode, Offer, Request } from "../daemon/types";
import { MEANINGS } from "../meanings";
import type { Answer } from "../requests/messages";
import { oneLine, visible, word } from "../text";
import { button, type Child, element } from "./dom";

const OFFERS: Partial<Record<Offer["remember"], [text: string, key: string, effect: string]>> = {
  REMEMBER_SESSION: ["This session…", "s", "Until this session ends, this is allowed:"],
  REMEMBER_PROJECT: ["This project…", "a", "This is added to your policy file:"],
};

export interface Actions {
  /** Whether this press may count. */
  admits(event: UIEvent): boolean;
  /** Something new is there to read, so the next press has to wait. */
  pause(): void;
  answer(answer: Answer): void;
  preview(): void;
  /** The person has closed the message field. */
  stoppedTyping(): void;
}

export class Answers {
  readonly root = element("div", "answers");
  isTyping = false;
  private mode: Mode;

  constructor(
    private readonly request: Request,
    private readonly modes: Mode[],
    private readonly actions: Actions,
  ) {
    this.mode = request.nextMode;
    this.showChoices();
  }

  showChoices(): void {
    this.isTyping = false;
    const { plan, question } = this.request;
    this.show(question ? this.forQuestion(question.options) : plan ? this.forPlan() : this.usual());
  }

  private usual(): Child[] {
    const canPreview = this.request.topic === "TOPIC_COMMAND";
    return [
      row(this.answering("Accept once", "y", { accept: true }, "primary"), this.reject()),
      row(this.request.offers.map((offer) => this.offering(offer))),
      row(
        this.typing("Say why not…", "Reject, and tell the agent why", false),
        canPreview && button("Deep preview", "t", () => this.actions.preview()),
      ),
    ];
  }

  private forPlan(): Child[] {
    const select = element("select", "");
    const meaning = element("p", "dim", MEANINGS[this.mode]);
    for (const mode of this.modes)
      select.add(new Option(word(mode), mode, false, mode === this.mode));
    select.addEventListener("change", () => {
      this.mode = select.value as Mode;
      meaning.textContent = MEANINGS[this.mode];
    });
    const approve = () => this.actions.answer({ accept: true, mode: this.mode });
    return [
      element("label", "", "Next mode", select),
      meaning,
      row(this.guarded("Approve", "y", approve, "primary"), this.reject()),
      row(this.typing("Reject with comments…", "What should change?", false)),
    ];
  }

  private forQuestion(options: string[]): Child[] {
    const choices = options.map((message, index) => {
      const key = index < 9 ? String(index + 1) : "";
      return this.answering(oneLine(message), key, { accept: true, message }, "option");
    });
    return [
      element("div", "options", choices),
      row(this.typing("Type an answer…", "Your answer", true), this.reject("Decline")),
    ];
  }

  /** A lasting answer takes two steps, so that the person has seen the exact rule. */
  private offering({ remember, rules }: Offer): Child {
    const [text, key, effect] = OFFERS[remember] ?? [];
    if (!text || !key) return undefined;
    return this.guarded(text, key, () => {
      const confirm = this.answering("Accept and add", "y", { accept: true, remember }, "primary");
      this.show([
        element("p", "", effect),
        element("pre", "rules", visible(rules.trim())),
        row(confirm, this.back()),
      ]);
      this.actions.pause();
    });
  }

  private typing(text: string, prompt: string, accept: boolean): Child {
    return this.guarded(text, "m", () => {
      const field = element("textarea", "");
      field.placeholder = field.ariaLabel = prompt;
      field.rows = 3;
      const send = () => {
        if (field.value.trim() || !accept) this.actions.answer({ accept, message: field.value });
      };
      field.addEventListener("keydown", (event) => {
        if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
        event.preventDefault();
        if (!event.repeat) send();
      });
      this.show([field, row(button(accept ? "Send" : "Reject", "", send, "primary"), this.back())]);
      this.isTyping = true;
      field.focus();
    });
  }

  private back(): Child {
    return button("Back", "Esc", () => {
      this.showChoices();
      this.actions.pause(); // another button now lies under the pointer
      this.actions.stoppedTyping();
    });
  }

  private reject(text = "Reject"): Child {
    return this.answering(text, "n", { accept: false });
  }

  private answering(text: string, key: string, answer: Answer, className = ""): Child {
    return this.guarded(text, key, () => this.actions.answer(answer), className);
  }

  private guarded(text: string, key: string, act: () => void, className = ""): Child {
    const press = (event: UIEvent) => {
      if (this.actions.admits(event)) act();
    };
    return button(text, key, press, `guarded ${className}`);
  }

  private show(children: Child[]): void {
    this.root.replaceChildren(element("div", "", children));
  }
}

function row(...children: (Child | Child[])[]): HTMLElement {
  return element("div", "row", ...children);
}
