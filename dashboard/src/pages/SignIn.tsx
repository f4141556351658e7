import { setToken, wasRefused } from "../api/token";
import { Page } from "../parts/Page";

export function SignIn() {
  return (
    <main className="sign-in">
      <Page title="Sign in">
        {wasRefused() && (
          <p className="notice bad" role="alert">
            That token is unknown or was revoked.
          </p>
        )}
        <p>
          Run <code>agenttrace ui</code>, or paste a token.
        </p>
        <form className="stack" action={(form) => setToken((form.get("token") as string).trim())}>
          <label>
            Token
            <input
              name="token"
              type="password"
              required
              pattern="\s*[!-~]+\s*"
              autoComplete="off"
            />
          </label>
          <button className="primary">Sign in</button>
        </form>
      </Page>
    </main>
  );
}
