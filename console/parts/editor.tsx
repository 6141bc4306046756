import { acceptCompletion, autocompletion, closeBrackets, closeCompletion } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { bracketMatching, syntaxHighlighting } from "@codemirror/language";
import { setDiagnostics } from "@codemirror/lint";
import { EditorView, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { ErrorDetails } from "../../src/data/errors.ts";
import { completionSources, DIALECT } from "./completion.ts";

interface EditorProps {
  readonly text: string;
  /** Of this very text. */
  readonly error: ErrorDetails | undefined;
  onChange(text: string): void;
  onRun(text: string): void;
}

export function Editor(props: EditorProps) {
  const { text, error } = props;
  const box = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView | null>(null);
  const latest = useRef(props);
  latest.current = props;
  useLayoutEffect(() => {
    const run = (editor: EditorView) => {
      closeCompletion(editor);
      latest.current.onRun(editor.state.doc.toString());
      return true;
    };
    const made = new EditorView({
      parent: box.current as HTMLDivElement,
      extensions: [
        EditorView.cspNonce.of(document.querySelector("script")?.nonce ?? ""),
        EditorView.contentAttributes.of({ "aria-label": "SQL" }),
        EditorView.lineWrapping,
        EditorView.updateListener.of(
          (update) => update.docChanged && latest.current.onChange(update.state.doc.toString()),
        ),
        // Tab leaves the editor, unless a completion is offered.
        keymap.of([
          { key: "Mod-Enter", run },
          { key: "Tab", run: acceptCompletion },
          ...defaultKeymap,
          ...historyKeymap,
        ]),
        autocompletion({ override: completionSources(), icons: false }),
        placeholder("select * from events"),
        syntaxHighlighting(classHighlighter),
        [DIALECT, lineNumbers(), history(), closeBrackets(), bracketMatching()],
      ],
    });
    view.current = made;
    return () => made.destroy();
  }, []);
  useLayoutEffect(() => {
    const editor = view.current as EditorView;
    const { doc } = editor.state;
    if (doc.toString() !== text) editor.dispatch({ changes: { from: 0, to: doc.length, insert: text } });
    const within = (offset: number) => Math.min(offset, editor.state.doc.length);
    const marks = error?.span
      ? [
          {
            from: within(error.span.start),
            to: within(error.span.end),
            severity: "error" as const,
            message: error.message,
          },
        ]
      : [];
    editor.dispatch(setDiagnostics(editor.state, marks));
  }, [text, error]);
  return <div ref={box} class="editor" />;
}
