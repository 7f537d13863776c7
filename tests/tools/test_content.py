from toolhub.tools.content import as_text


def test_a_model_gets_an_mcp_results_text_and_no_base64():
    image = {"type": "image", "data": "R0lG", "mimeType": "image/gif"}
    note = {"type": "resource", "resource": {"uri": "note:1", "text": "A note."}}
    result = {"content": [image, note], "structuredContent": {"n": 1}}
    assert as_text(result) == '[image, image/gif]\nA note.\n{"n":1}'
    assert as_text({**result, "content": [{"type": "text", "text": "One."}]}) == "One."
