// Turns the server's error codes into messages for a customer.

import { t } from "../language.js";

export function errorOf({ code, retryAfter }) {
  const words = {
    sign_in_required: t("Sign in on our site to chat."),
    token_expired: t("Your sign-in has expired. Reload the page to go on."),
    too_many_requests: t(
      "That was too fast. Try again in {n} second.|That was too fast. Try again in {n} seconds.",
      { n: retryAfter },
    ),
    daily_limit_reached: t("Today's limit has been reached. Please come back later."),
    message_too_long: t("The message is too long."),
    request_entity_too_large: t("The message is too long."),
    file_too_large: t("The file is too large."),
    unsupported_file_type: t("This kind of file is not accepted."),
    invalid_param: t("Check what you entered, and try again."),
  };
  return new Error(words[code] ?? t("The chat is not available right now."));
}
