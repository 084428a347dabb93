kind: app
version: 0.3.0
app: {name: Ask about a picture, mode: advanced-chat}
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
    - id: llm
      type: custom
      position: {x: 300, y: 0}
      data:
        title: llm
        type: llm
        model:
          provider: langgenius/openai/openai
          name: gpt-6-luna
          mode: chat
          completion_params: {}
        prompt_template:
        - {role: system, text: Answer questions about the picture.}
        memory:
          query_prompt_template: '{{#sys.query#}}'
          window: {enabled: false, size: 50}
        context:
          enabled: false
          variable_selector: []
        vision:
          enabled: true
          configs:
            variable_selector: [sys, files]
            detail: low
    - id: answer
      type: custom
      position: {x: 600, y: 0}
      data: {title: answer, type: answer, answer: '{{#llm.text#}}'}
    edges:
    - {source: start, target: llm, sourceHandle: source, id: start-llm}
    - {source: llm, target: answer, sourceHandle: source, id: llm-answer}
  features:
    file_upload:
      enabled: true
      allowed_file_types: [image]
      allowed_file_upload_methods: [local_file]
      number_limits: 1
  conversation_variables: []
  environment_variables: []
