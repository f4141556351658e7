import { Download } from "lucide-react";

import { api, type Attempt, dataOf, patiently, type TaskPath } from "../api/client";
import { useCommand, usePages } from "../api/queries";
import { bytes } from "../format";
import { download } from "../parts/download";
import { Loaded } from "../parts/Loaded";
import { MorePages } from "../parts/Paged";

const FILES_A_PAGE = 100;

/** The files that an attempt was verified with, and their copies where those were kept. */
export function Outputs({ path, attempt }: { path: TaskPath; attempt: Attempt }) {
  const outputs = usePages(
    ["outputs", path, attempt.number],
    (after?: number) => {
      const query = {
        attempt: attempt.number,
        after,
        limit: after ? FILES_A_PAGE : FILES_A_PAGE / 10,
      };
      return dataOf(
        api.GET("/api/v1/runs/{run}/tasks/{task}/outputs", { params: { path, query } }),
      );
    },
    false,
  );
  const save = useCommand(async (file: string) => {
    const params = { path, query: { path: file, attempt: attempt.number } };
    const content = await dataOf(
      api.GET("/api/v1/runs/{run}/tasks/{task}/artifact", {
        params,
        parseAs: "blob",
        ...patiently(),
      }),
    );
    download(file.split("/").at(-1)!, [content]);
  });
  const artifacts = new Map(attempt.artifacts?.map((file) => [file.path, file]));
  return (
    <Loaded query={outputs}>
      {({ pages }) => {
        const files = pages.flatMap((page) => page.files);
        return (
          <>
            {files.map(({ path: file, digest }) => {
              const kept = artifacts.get(file);
              return (
                <p key={file} className="row">
                  <button
                    className="link"
                    disabled={!kept?.stored}
                    onClick={() => save.mutate(file)}
                  >
                    <Download /> {file}
                  </button>
                  <span className="muted" title={`SHA-256 ${digest}`}>
                    {kept && `${bytes(kept.size)} · `}
                    {digest.slice(0, 12)}
                    {!kept?.stored && " · not kept"}
                  </span>
                </p>
              );
            })}
            <MorePages pages={outputs} left={pages[0]!.total - files.length} />
          </>
        );
      }}
    </Loaded>
  );
}
