kind: app
version: 0.3.0
app:
  name: 帐篷店客服
  description: 根据商品目录回答顾客的问题。
  mode: advanced-chat
  icon: ⛺
  icon_background: '#E4FBCC'
  use_icon_as_answer_icon: false
dependencies: []
workflow:
  conversation_variables: []
  environment_variables: []
  features:
    opening_statement: 您好！欢迎咨询我们的帐篷。
    suggested_questions:
    - 棕熊能睡几个人？
    - 苍鹭防水吗？
    - 比较一下这两款，各有多重？
    retriever_resource:
      enabled: true
    file_upload:
      enabled: false
  graph:
    nodes:
    - id: start
      type: custom
      position:
        x: 80
        y: 280
      width: 244
      height: 90
      sourcePosition: right
      targetPosition: left
      data:
        type: start
        title: 开始
        variables: []
    - id: retrieval
      type: custom
      position:
        x: 380
        y: 280
      width: 244
      height: 90
      sourcePosition: right
      targetPosition: left
      data:
        type: knowledge-retrieval
        title: 检索商品目录
        dataset_ids:
        - 5d1c7e52-90b4-4f0e-8a37-6c2f4b9e01ad
        query_variable_selector:
        - sys
        - query
        retrieval_mode: multiple
        multiple_retrieval_config:
          top_k: 5
          reranking_enable: false
    - id: llm
      type: custom
      position:
        x: 680
        y: 280
      width: 244
      height: 90
      sourcePosition: right
      targetPosition: left
      data:
        type: llm
        title: 生成回复
        model:
          provider: langgenius/openai/openai
          name: gpt-6-luna
          mode: chat
          completion_params:
            temperature: 0
            max_tokens: 120
        prompt_template:
        - role: system
          text: |-
            你是帐篷店的客服。只根据下面的资料，用一句话回答顾客。

            {{#context#}}
        context:
          enabled: true
          variable_selector:
          - retrieval
          - result
        memory:
          query_prompt_template: '{{#sys.query#}}'
          role_prefix:
            user: ''
            assistant: ''
          window:
            enabled: false
            size: 50
        vision:
          enabled: false
        variables: []
    - id: answer
      type: custom
      position:
        x: 980
        y: 280
      width: 244
      height: 90
      sourcePosition: right
      targetPosition: left
      data:
        type: answer
        title: 直接回复
        answer: '{{#llm.text#}}'
        variables: []
    edges:
    - id: start-retrieval
      type: custom
      source: start
      sourceHandle: source
      target: retrieval
      targetHandle: target
      data:
        sourceType: start
        targetType: knowledge-retrieval
    - id: retrieval-llm
      type: custom
      source: retrieval
      sourceHandle: source
      target: llm
      targetHandle: target
      data:
        sourceType: knowledge-retrieval
        targetType: llm
    - id: llm-answer
      type: custom
      source: llm
      sourceHandle: source
      target: answer
      targetHandle: target
      data:
        sourceType: llm
        targetType: answer
    viewport:
      x: 0
      y: 0
      zoom: 1
