import type { ComponentChildren } from "preact";
import { useRef } from "preact/hooks";
import { useAction } from "../hooks.ts";
import { Failure } from "./basics.tsx";

/** A button that asks before it acts. */
export function DialogButton(props: {
  label: string;
  title: string;
  confirm: string;
  isDangerous?: boolean;
  act(fields: FormData): Promise<unknown>;
  children: ComponentChildren;
}) {
  const dialog = useRef<HTMLDialogElement>(null);
  const { run, error, isBusy } = useAction();
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    run(() => props.act(new FormData(event.target as HTMLFormElement)).then(() => dialog.current?.close()));
  };
  return (
    <>
      <button type="button" onClick={() => dialog.current?.showModal()}>
        {props.label}
      </button>
      <dialog ref={dialog} aria-label={props.title}>
        <form class="stack" onSubmit={submit}>
          <h2>{props.title}</h2>
          {props.children}
          <Failure error={error} />
          <div class="actions">
            <button type="button" onClick={() => dialog.current?.close()}>
              Cancel
            </button>
            <button type="submit" class={props.isDangerous ? "danger" : "primary"} disabled={isBusy}>
              {props.confirm}
            </button>
          </div>
        </form>
      </dialog>
    </>
  );
}
