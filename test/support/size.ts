/** Whether the few largest cases run at their full size. `.ci/run` lists their files, and runs them again that way. */
export const FULL_SIZE = process.env.KEELSON_TEST_FULL === "1";
