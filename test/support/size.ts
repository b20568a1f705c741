/** Whether the largest cases run at their full size, and every behaviour on PostgreSQL too. CI runs both sizes. */
export const FULL_SIZE = process.env.KEELSON_TEST_FULL === "1";
