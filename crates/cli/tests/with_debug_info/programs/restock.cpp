#include "catalog.h"

volatile int total;

int restock(std::map<std::string, Item> &items, int count) {
    std::vector<int> prices;
    for (int index = 0; index < count; index++) {
        std::string name = "item" + std::to_string(index);
        items[name] = Item{name, taxed(index)};
        prices.push_back(items[name].price);
    }
    return largest(prices);
}
