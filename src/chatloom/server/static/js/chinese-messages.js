// What the server's errors and warnings mean, in Chinese. The first pattern that matches is used.
// The original is always shown as well, so nothing is lost if no pattern matches.

const MEANINGS = [
  // Warnings, and notes on a prompt.
  [/^The budget has no effect on node (.+): all of/s, "预算对节点 $1 不起作用：它的提示词全部是固定内容。"],
  [/^The request of node (.+) was cut to fit/s, "节点 $1 的请求已裁剪至模型窗口。"],
  [
    /^The fixed parts of node (.+) take (\d+)/s,
    "节点 $1 的固定内容占了 $2 token，留给证据和历史的预算不足。请改用 auto 或调高预算。",
  ],
  [
    /^The reply of node (.+) was cut off/s,
    "节点 $1 的回复达到长度上限而被截断。请调高 max_tokens，或关闭思考。",
  ],
  [
    /^The evidence for node (.+) was chosen by words alone/s,
    "向量模型不可用，节点 $1 的证据仅按词语匹配选取。",
  ],
  [/^The evidence for node (.+) was not summarised/s, "节点 $1 的证据未能生成摘要。"],
  [/^A template of node (.+) fails on shorter values/s, "节点 $1 的模板无法处理缩短后的值，因此保持原样。"],
  [
    /^Node (.+) still wanted a tool after (\d+) rounds/s,
    "节点 $1 在 $2 轮之后仍要调用工具。请调高最大迭代次数。",
  ],
  [/^The oldest (\d+) turns did not fit/, "最早的 $1 轮对话超出了模型窗口。"],
  [/^It is a compact prompt, since/, "这次无法在上一次的提示词之后追加，改用了紧凑的提示词。"],
  [/^(.+), of an earlier turn, was left out/s, "为节省空间，未发送之前轮次的文件 $1。"],
  [/^(.+) was left out: it can no longer be read/s, "文件 $1 已无法读取，未发送。"],
  [/^(.+) was left out: .+ takes no such/s, "模型不支持文件 $1，未发送。"],

  // Missing set-up, and errors of runs.
  [/\b([A-Z][A-Z\d_]+_KEY)\b.*--model local/s, "缺少模型的密钥。请设置环境变量 $1，或使用 --model local。"],
  [/set the environment variable (\w+)/, "请设置环境变量 $1。"],
  [/The model (\S+) .*\b(401|403)\b/s, "模型 $1 拒绝了密钥（$2）。"],
  [/The model (\S+) .*\b429\b/s, "模型 $1 的请求过于频繁，或额度已用完（429）。"],
  [/The model (\S+) .*_timeout/s, "模型 $1 响应超时。"],
  [/The model (\S+) broke off/, "模型 $1 的回复中途断开。"],
  [/The model (\S+:\S+) /, "调用模型 $1 失败。"],
  [/^The run took over (\S+) s/, "运行超过了 $1 秒的时限。"],
  [/^The run was interrupted/, "运行在保存之前被中断。"],
  [/^Node (.+?): /s, "节点 $1 出错。"],
  [/not valid (YAML|TOML)/, "文件不是有效的 $1。"],
  [/^The database/, "数据库暂时不可用。"],

  // Refusals.
  [/^The input `(.+?)`.* is required/s, "请填写 $1。"],
  [/^The input `(.+?)`.* must be at most (\d+) characters/s, "$1 不能超过 $2 个字符。"],
  [/^The input `(.+?)`.* must be a JSON object/s, "$1 必须是 JSON 对象。"],
  [/^The input `(.+?)`/s, "输入 $1 不符合要求。"],
  [/is over the limit of (\S+) MB/, "超过了 $1 MB 的大小上限。"],
  [/^This form (was already submitted|has expired)/, "这张表单已提交或已过期。"],
  [/^The app has this conversation/, "这段对话正由应用回答，请先接管。"],
  [/^(There is no|This app and user have no) /, "找不到这条记录，它可能已被删除。"],
  [/^This server has no app named (.+)\.$/s, "本服务器没有名为 $1 的应用。"],
  [/under way.*Try again/s, "服务器正忙，请稍后再试。"],
  [/^Sign in first/, "请先登录。"],
  [/^The server met an error/, "服务器出错，原因见其日志。"],
];

export function inChinese(message) {
  for (const [pattern, meaning] of MEANINGS) {
    const found = message.match(pattern);
    if (found) return meaning.replace(/\$(\d)/g, (_, group) => found[group]);
  }
}
