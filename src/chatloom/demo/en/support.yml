kind: app
version: 0.3.0
app:
  name: Tent shop support
  description: Answers customers' questions from the product catalogue.
  mode: advanced-chat
  icon: ⛺
  icon_background: '#E4FBCC'
  use_icon_as_answer_icon: false
dependencies: []
workflow:
  conversation_variables: []
  environment_variables: []
  features:
    opening_statement: Hello! Ask me about our tents.
    suggested_questions:
    - How many people does the Badger sleep?
    - Is the Heron waterproof?
    - 'Compare the two: how heavy is each?'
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
        title: Start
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
        title: Search the catalogue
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
        title: Reply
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
            You answer a tent shop's customers in one short sentence, using only these facts.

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
        title: Answer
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
