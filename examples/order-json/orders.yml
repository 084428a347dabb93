kind: app
version: 0.3.0
app: {name: Order desk, mode: advanced-chat}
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
        - {variable: order_id, label: order_id, type: text-input, required: true}
    - id: lookup
      type: custom
      position: {x: 300, y: 0}
      data:
        title: lookup
        type: tool
        provider_type: api
        provider_id: shop
        provider_name: shop
        tool_name: get_order
        tool_configurations: {}
        tool_parameters:
          order_id: {type: mixed, value: '{{#start.order_id#}}'}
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
            Answer from the customer's order.

            {{#lookup.json#}}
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
    - {source: start, target: lookup, sourceHandle: source, id: start-lookup}
    - {source: lookup, target: llm, sourceHandle: source, id: lookup-llm}
    - {source: llm, target: answer, sourceHandle: source, id: llm-answer}
  features: {}
  conversation_variables: []
  environment_variables: []
