"""A hosted MCP server with a login, made of the SDK's own server and authorization code. It prints its origin.

`GET /control` answers with its counts. `forget=access` and `forget=refresh` drop tokens, and `refuse=1` denies logins.
"""

import secrets
import socket
import sys
import time

import uvicorn
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from starlette.responses import JSONResponse


class Provider:
    """Every user consents at once, unless `refuse` is set. A refresh token works only once."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.refuse, self.logins, self.refreshes = "", 0, 0

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        if self.refuse:
            return construct_redirect_uri(str(params.redirect_uri), error="access_denied", state=params.state)
        code = secrets.token_hex(16)
        fields = params.model_dump(exclude={"state"}) | {"scopes": params.scopes or []}
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 99, **fields
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        self.logins += 1
        return self._issue(client, authorization_code)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        self.refreshes += 1
        return self._issue(client, self.refresh.pop(refresh_token.token))

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()

    def _issue(self, client, grant):
        access, refresh = (f"SECRET-{secrets.token_hex(12)}" for _ in range(2))
        fields = {"client_id": client.client_id, "scopes": grant.scopes, "resource": grant.resource}
        self.access[access] = AccessToken(token=access, **fields)
        self.refresh[refresh] = RefreshToken(token=refresh, **fields)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)


def serve(callback_port):
    listener = socket.create_server(("127.0.0.1", 0))
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    provider = Provider()
    provider.clients["registered"] = OAuthClientInformationFull(
        client_id="registered",
        redirect_uris=[f"http://localhost:{callback_port}/callback"],
        token_endpoint_auth_method="none",
    )
    auth = AuthSettings(
        issuer_url=origin,
        resource_server_url=f"{origin}/mcp",
        validate_token_resource=True,
        client_registration_options=ClientRegistrationOptions(enabled=True),
        revocation_options=RevocationOptions(enabled=True),
    )
    server = MCPServer("hosted", auth=auth, auth_server_provider=provider, log_level="CRITICAL")
    server.add_tool(lambda: "private data", name="fetch")

    @server.custom_route("/control", ["GET"])
    async def control(request):
        for kind in request.query_params.getlist("forget"):
            getattr(provider, kind).clear()
        provider.refuse = request.query_params.get("refuse", provider.refuse)
        return JSONResponse({"logins": provider.logins, "refreshes": provider.refreshes, "live": len(provider.refresh)})

    print(origin, flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical")).run([listener])


if __name__ == "__main__":
    serve(int(sys.argv[1]))
