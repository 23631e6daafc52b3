// The OpenAPI page. Swagger UI's validator is off, since it would send the address to swagger.io.

SwaggerUIBundle({ url: "/openapi.json", dom_id: "#docs", validatorUrl: null });
