from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from player import next_move
from toolhub_client import Client
from toolhub_client.adapters.openai_agents import tools

import agents

agents.set_tracing_disabled(True)


def respond(request):
    asked = [item["call_id"] for item in request.input if item.get("type") == "function_call"]
    outputs = [item for item in request.input if item.get("type") == "function_call_output"]
    results = [item["output"] for item in sorted(outputs, key=lambda i: asked.index(i["call_id"]))]
    offered = {tool.name: [tool.description, tool.params_json_schema] for tool in request.tools}
    move = next_move(request.input[0]["content"], results, offered)
    if isinstance(move, str):
        return ModelStep(output=[assistant_message(move)])
    return ModelStep(output=[function_call(name, given, call_id=id) for id, name, given in move])


model = ScriptedModel([ModelStep.respond(respond)] * 200)


async def run(question, **options):
    agent = agents.Agent(name="Support", model=model, tools=tools(Client(), **options))
    return (await agents.Runner.run(agent, question)).final_output
