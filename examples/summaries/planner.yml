kind: app
version: 0.3.0
app: {name: Trip planner, mode: advanced-chat}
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
        - {role: system, text: Help the traveller plan a trip.}
        memory:
          query_prompt_template: '{{#sys.query#}}'
          window: {enabled: false, size: 50}
        context:
          enabled: false
          variable_selector: []
        vision: {enabled: false}
    - id: answer
      type: custom
      position: {x: 600, y: 0}
      data: {title: answer, type: answer, answer: '{{#llm.text#}}'}
    edges:
    - {source: start, target: llm, sourceHandle: source, id: start-llm}
    - {source: llm, target: answer, sourceHandle: source, id: llm-answer}
  features: {}
  conversation_variables: []
  environment_variables: []
