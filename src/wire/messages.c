#include "wire/messages.h"

#define GANG_PROTOCOL gang_message
#define GANG_PROTOCOL_TABLE "wire/messages.def"
#include "wire/protocol_define.inc"

json_t *gang_member_entry(int host, const char *network, const char *local)
{
    return json_pack("[iss]", host, network, local);
}
