<View>
  <Image name="photo" value="$photo" maxWidth="640px"/>
  <Choices name="damage" toName="photo" choice="multiple" showInline="true">
    <Choice value="None"/>
    <Choice value="Scratch"/>
    <Choice value="Dent"/>
    <Choice value="Rust"/>
  </Choices>
</View>
