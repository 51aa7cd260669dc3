from django.test import TestCase


class PlacesTest(TestCase):
    databases = frozenset(["default", "reports"])

    def test_places_are_sorted_as_people_expect(self):
        for name in ["Zoo", "apple"]:
            self.client.post("/", name, content_type="text/plain")
        self.assertEqual(self.client.get("/").json()["name"], ["apple", "Zoo"])
