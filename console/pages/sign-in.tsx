import { Failure } from "../parts/basics.tsx";
import { signIn, signOutReason } from "../session.ts";

export function SignIn() {
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    signIn(String(new FormData(event.target as HTMLFormElement).get("token")).trim());
  };
  const message = signOutReason.value;
  return (
    <main class="sign-in">
      <form class="card" onSubmit={submit}>
        <h1 class="brand">
          <img src="console.svg" alt="" /> Tidemark
        </h1>
        <p class="note">
          Open the link that the server printed in its terminal, or paste its token: <code>TIDEMARK_TOKEN</code>, or the
          file <code>token</code> in its data folder.
        </p>
        <label>
          Token <input name="token" type="password" autocomplete="current-password" required />
        </label>
        <Failure error={message === undefined ? undefined : { code: "unauthorized", message }} />
        <button type="submit" class="primary">
          Sign in
        </button>
      </form>
    </main>
  );
}
