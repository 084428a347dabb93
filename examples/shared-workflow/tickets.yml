kind: app
version: 0.3.0
app: {name: Ticket helper, mode: advanced-chat}
workflow:
  graph:
    nodes:
    - id: start
      type: custom
      position: {x: 0, y: 0}
      data:
        title: start
        type: start
        variables:
        - {variable: ticket, label: ticket, type: paragraph, required: true}
    - id: mask
      type: custom
      position: {x: 300, y: 0}
      data:
        title: mask
        type: tool
        provider_type: workflow
        provider_id: mask
        provider_name: mask
        tool_name: mask
        tool_configurations: {}
        tool_parameters:
          text: {type: mixed, value: '{{#start.ticket#}}'}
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
            Answer the agent's questions about this ticket.

            {{#mask.masked#}}
        memory:
          query_prompt_template: '{{#sys.query#}}'
          window: {enabled: false, size: 50}
        context:
          enabled: false
          variable_selector: []
        vision: {enabled: false}
    - id: answer
      type: custom
      position: {x: 900, y: 0}
      data: {title: answer, type: answer, answer: '{{#llm.text#}}'}
    edges:
    - {source: start, target: mask, sourceHandle: source, id: start-mask}
    - {source: mask, target: llm, sourceHandle: source, id: mask-llm}
    - {source: llm, target: answer, sourceHandle: source, id: llm-answer}
  features: {}
  conversation_variables: []
  environment_variables: []
