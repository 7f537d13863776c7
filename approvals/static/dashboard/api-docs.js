SwaggerUIBundle({ url: "/api/schema", dom_id: "#api-docs", validatorUrl: null });
