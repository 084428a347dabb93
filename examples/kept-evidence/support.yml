kind: app
version: 0.3.0
app: {name: Kettle support, mode: advanced-chat}
workflow:
  graph:
    nodes:
    - id: start
      type: custom
      position: {x: 0, y: 0}
      data:
        title: start
        type: start
        variables: []
    - id: retrieval
      type: custom
      position: {x: 300, y: 0}
      data:
        title: retrieval
        type: knowledge-retrieval
        dataset_ids: [catalogue]
        query_variable_selector: [sys, query]
        multiple_retrieval_config: {top_k: 1}
        retrieval_mode: multiple
    - id: llm
      type: custom
      position: {x: 600, y: 0}
      data:
        title: llm
        type: llm
        model:
          provider: langgenius/openai/openai
          name: gpt-6-luna
          mode: chat
          completion_params: {}
        prompt_template:
        - role: system
          text: |-
            Answer briefly, from these facts alone.

            {{#context#}}
        memory:
          query_prompt_template: '{{#sys.query#}}'
          window: {enabled: false, size: 50}
        context:
          enabled: true
          variable_selector: [retrieval, result]
        vision: {enabled: false}
    - id: answer
      type: custom
      position: {x: 900, y: 0}
      data: {title: answer, type: answer, answer: '{{#llm.text#}}'}
    edges:
    - {source: start, target: retrieval, sourceHandle: source, id: start-retrieval}
    - {source: retrieval, target: llm, sourceHandle: source, id: retrieval-llm}
    - {source: llm, target: answer, sourceHandle: source, id: llm-answer}
  features: {}
  conversation_variables: []
  environment_variables: []
