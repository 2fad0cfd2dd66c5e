/* AMD's Key Distribution Service (publication 57230). */
#include <string.h>

#include "attestation/services/item.h"
#include "attestation/services/store.h"
#include "common/text.h"

#define PRODUCT_MAX 16
#define HWID_MAX 64

/* Certificates last for years, and KDS is sparing with requests. */
#define CERTIFICATE_REFRESH_S (30 * CC_DAY_S)

/* The name goes into a URL and a file name. */
static bool check_product(const char *product, cc_error *err) {
    size_t len = strspn(product, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz");
    return (len > 0 && len <= PRODUCT_MAX && product[len] == '\0') ||
           CC_FAIL(err, CC_ERR_USAGE, "a KDS product name is 1 to %d letters", PRODUCT_MAX);
}

static const char *key_name(cc_kds_key key) {
    return key == CC_KDS_VLEK ? "vlek" : "vcek";
}

static cc_item vcek_item(const cc_services *services, const char *product,
                         const cc_kds_chip *chip) {
    char hwid[CC_HEX_SIZE(HWID_MAX)];
    cc_hex_encode(chip->hwid, hwid);
    char fmc[16] = "";
    if (chip->has_fmc) {
        CC_ITEM_SET(fmc, "fmcSPL=%u&", chip->fmc);
    }
    cc_item item = {.what = "the VCEK", .refresh_s = CERTIFICATE_REFRESH_S};
    CC_ITEM_SET(item.url, "%s/vcek/v1/%s/%s?%sblSPL=%u&teeSPL=%u&snpSPL=%u&ucodeSPL=%u",
                services->kds.text, product, hwid, fmc, chip->bootloader, chip->tee, chip->snp,
                chip->microcode);
    CC_ITEM_SET(item.file, "amd-%s-vcek-%.32s-%u.%u.%u.%u.%u.der", product, hwid, chip->fmc,
                chip->bootloader, chip->tee, chip->snp, chip->microcode);
    return item;
}

/* A version 2 report names no product, so a verifier asks for Milan and then for Genoa. Without
 * this, each report of a Genoa chip that is long known would cost KDS a request for a 404. */
static bool is_known_as_genoa(const cc_services *services, const cc_kds_chip *chip) {
    cc_item genoa = vcek_item(services, "Genoa", chip);
    CC_AUTO(cc_store) store = CC_STORE_CLOSED;
    CC_AUTO(cc_record) reply = {0};
    cc_store_open(&store, services->cache_dir, genoa.url);
    return cc_store_read_reply(&store, &reply);
}

bool cc_kds_vcek(cc_services *services, const cc_kds_chip *chip, cc_reply_check check,
                 cc_fetched *out, cc_error *err) {
    if (!check_product(chip->product, err)) {
        return false;
    }
    if (chip->hwid.len == 0 || chip->hwid.len > HWID_MAX) {
        return CC_FAIL(err, CC_ERR_USAGE, "a hardware id is 1 to %d bytes", HWID_MAX);
    }
    if (strcmp(chip->product, "Milan") == 0 && is_known_as_genoa(services, chip)) {
        return CC_FAIL(err, CC_ERR_NOT_FOUND, "this chip has no Milan VCEK: it is a Genoa");
    }
    cc_item item = vcek_item(services, chip->product, chip);
    return cc_item_get(services, &item, check, out, err);
}

bool cc_kds_chain(cc_services *services, const char *product, cc_kds_key key, cc_reply_check check,
                  cc_fetched *out, cc_error *err) {
    cc_item item = {.what = "AMD's certificate chain", .refresh_s = CERTIFICATE_REFRESH_S};
    CC_ITEM_SET(item.url, "%s/%s/v1/%s/cert_chain", services->kds.text, key_name(key), product);
    CC_ITEM_SET(item.file, "amd-%s-%s-chain.pem", product, key_name(key));
    return check_product(product, err) && cc_item_get(services, &item, check, out, err);
}

bool cc_kds_crl(cc_services *services, const char *product, cc_kds_key key, cc_reply_check check,
                cc_fetched *out, cc_error *err) {
    cc_item item = {.what = "AMD's revocation list", .refresh_s = CC_HOUR_S};
    CC_ITEM_SET(item.url, "%s/%s/v1/%s/crl", services->kds.text, key_name(key), product);
    CC_ITEM_SET(item.file, "amd-%s-%s.crl", product, key_name(key));
    return check_product(product, err) && cc_item_get(services, &item, check, out, err);
}
